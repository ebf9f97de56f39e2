#include "cli/commands/view.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "rrrll"};
    table_row(&table, "Start\tSize\tRSS\tMode\tName");
    size_t i = 0;
    json_t *region = NULL;
    json_array_foreach (json_object_get(result, "regions"), i, region) {
        table_row(&table, "%s\t%s\t%s\t%s\t%s", json_get_text(region, "start"),
                  label_bytes(region, "size_bytes").text, label_bytes(region, "rss_bytes").text,
                  json_get_text(region, "permissions"), json_get_text(region, "name"));
    }
    table_row(&table, "\t\t%s\t\tin all", label_bytes(result, "rss_bytes").text);
    table_flush(&table, out);
}

const struct view view_maps = {.render = render};

#include <string.h>

#include "cli/commands/view.h"

static void keep_first(json_t *result, size_t top)
{
    json_t *regions = json_object_get(result, "regions");
    size_t count = json_array_size(regions);
    if (count <= top) {
        return;
    }
    uint64_t rss_bytes = 0;
    for (size_t i = count; i > top; i--) {
        uint64_t bytes = json_get_figure(json_array_get(regions, i - 1), "rss_bytes");
        rss_bytes = bytes < FIGURE_UNKNOWN - rss_bytes ? rss_bytes + bytes : FIGURE_UNKNOWN;
        json_array_remove(regions, i - 1);
    }
    json_put_figure(result, "omitted_regions", count - top);
    json_put_figure(result, "omitted_rss_bytes", rss_bytes);
}

static json_t *run(struct task *task, struct error *err)
{
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    uint64_t top = json_get_figure(task->values, "top");
    const char *order = json_get_text(task->values, "sort");
    if (order[0] == '\0') {
        order = top != FIGURE_UNKNOWN ? "rss" : "address";
    }
    json_t *regions = json_object_get(result, "regions");
    if (json_array_size(regions) > 0 && strcmp(order, "address") != 0 &&
        !json_sort_down(regions, strcmp(order, "rss") == 0 ? "rss_bytes" : "size_bytes")) {
        json_decref(result);
        error_no_memory(err);
        return NULL;
    }
    keep_first(result, min_u64(top, SIZE_MAX));
    return result;
}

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
    uint64_t omitted = json_get_figure(result, "omitted_regions");
    if (omitted != FIGURE_UNKNOWN) {
        table_row(&table, "\t\t%s\t\tin %s more region%s",
                  label_bytes(result, "omitted_rss_bytes").text,
                  label_count(result, "omitted_regions").text, omitted == 1 ? "" : "s");
    }
    table_row(&table, "\t\t%s\t\tin all", label_bytes(result, "rss_bytes").text);
    table_flush(&table, out);
}

const struct view view_maps = {.run = run, .render = render};

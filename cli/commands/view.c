#include "cli/commands/view.h"

#include <string.h>

#include "common/array.h"
#include "common/text.h"

#define ENTRY(name) extern const struct view view_##name;
#include "views.inc"
#undef ENTRY

static const struct {
    const char *name;
    const struct view *view;
} views[] = {
#define ENTRY(name) {#name, &view_##name},
#include "views.inc"
#undef ENTRY
};

static void render_any(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "ll"};
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)result, key, value) {
        struct buffer row = {0};
        text_append_printable(&row, key, strlen(key));
        buffer_printf(&row, "\t%s", json_is_string(value) ? json_string_value(value) : "");
        if (!json_is_string(value)) {
            json_append_to(&row, value);
        }
        table_row(&table, "%s", buffer_text(&row));
        buffer_free(&row);
    }
    table_flush(&table, out);
}

const struct view *view_find(const char *command)
{
    static const struct view any = {.render = render_any};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (strcmp(views[i].name, command) == 0) {
            return views[i].view;
        }
    }
    return &any;
}

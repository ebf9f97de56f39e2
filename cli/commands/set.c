#include <inttypes.h>

#include "cli/commands/view.h"
#include "cli/render/counters.h"

static void put_row(struct table *table, const char *name, const json_t *result, const char *key,
                    struct label (*label)(const json_t *, const char *))
{
    table_row(table, "%s\t%s", name,
              json_object_get(result, key) != NULL ? label(result, key).text : "off");
}

static void put_path(struct table *table, const json_t *result, const char *key)
{
    table_row(table, "%s\t%s", key,
              json_object_get(result, key) != NULL ? json_get_text(result, key) : "off");
}

static void put_threshold(struct table *table, const json_t *result)
{
    uint64_t percent = json_get_figure(result, "dump_at_percent");
    if (percent == FIGURE_UNKNOWN) {
        put_row(table, "dump_at", result, "dump_at_bytes", label_bytes);
    } else if (json_object_get(result, "dump_at_bytes") != NULL) {
        table_row(table, "dump_at\t%" PRIu64 "%% (%s)", percent,
                  label_bytes(result, "dump_at_bytes").text);
    } else {
        table_row(table, "dump_at\t%" PRIu64 "%%", percent);
    }
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "ll"};
    put_row(&table, "timeline", result, "timeline_ms", label_time);
    put_row(&table, "trim_interval", result, "trim_interval_ms", label_time);
    put_threshold(&table, result);
    put_path(&table, result, "dump_dir");
    put_row(&table, "dump_keep", result, "dump_keep", label_count);
    put_row(&table, "dump_max", result, "dump_max_bytes", label_bytes);
    table_row(&table, "children\t%s", json_get_flag(result, "children") ? "on" : "off");
    put_row(&table, "profile", result, "profile_bytes", label_bytes);
    put_path(&table, result, "log");
    put_path(&table, result, "socket");
    table_flush(&table, out);
    counters_render(result, out);
    if (json_object_get(result, "last_evidence") != NULL) {
        buffer_printf(out, "Read the last with: hpcmd analyze %s\n",
                      json_get_text(result, "last_evidence"));
    }
}

const struct view view_set = {.render = render};

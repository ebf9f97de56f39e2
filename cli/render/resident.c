#include "cli/render/resident.h"

#include "common/array.h"

void resident_add_rows(struct table *table, const json_t *result, bool with_empty_parts)
{
    static const struct {
        const char *label;
        const char *group;
        const char *key;
    } rows[] = {
        {"RSS", NULL, "rss_bytes"},
        {"  heap", "resident", "heap_bytes"},
        {"    in use", "heap_resident", "in_use_bytes"},
        {"    reclaimable by trim", "heap_resident", "reclaimable_bytes"},
        {"    free, pinned by live blocks", "heap_resident", "pinned_bytes"},
        {"    free, in the arenas' tops", "heap_resident", "arena_tops_bytes"},
        {"  stacks", "resident", "stacks_bytes"},
        {"  files", "resident", "files_bytes"},
        {"  shared memory", "resident", "shared_bytes"},
        {"  other anonymous memory", "resident", "anonymous_bytes"},
        {"  hpcmd's agent", "resident", "agent_bytes"},
    };
    const json_t *diff = json_object_get(result, "diff");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const json_t *group =
            rows[i].group != NULL ? json_object_get(result, rows[i].group) : result;
        const json_t *changes = rows[i].group != NULL ? json_object_get(diff, rows[i].group) : diff;
        uint64_t bytes = json_get_figure(group, rows[i].key);
        if (bytes != FIGURE_UNKNOWN && (bytes > 0 || with_empty_parts)) {
            table_row(table, "%s\t%s\t%s", rows[i].label, units_bytes(bytes).text,
                      diff != NULL ? label_bytes_change(changes, rows[i].key).text
                      : i > 0      ? label_share(bytes, json_get_figure(result, "rss_bytes")).text
                                   : "");
        }
    }
}

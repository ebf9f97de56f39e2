#include "cli/render/resident.h"

#include "common/array.h"
#include "common/text.h"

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
        {"    free, but locked", "heap_resident", "locked_bytes"},
        {"  stacks", "resident", "stacks_bytes"},
        {"  files", "resident", "files_bytes"},
        {"  shared memory", "resident", "shared_bytes"},
        {"  other anonymous memory", "resident", "anonymous_bytes"},
        {"  hpcmd's agent", "resident", "agent_bytes"},
        {"hugetlb pages, beside RSS", NULL, "hugetlb_bytes"},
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
                      : rows[i].group != NULL
                          ? label_share(bytes, json_get_figure(result, "rss_bytes")).text
                          : "");
        }
    }
}

void resident_render_stats(const json_t *result, struct buffer *out)
{
    static const char *const rows[][2] = {
        {"PSS", "pss_bytes"},
        {"Swap", "swap_bytes"},
        {"Peak RSS", "peak_rss_bytes"},
        {"Virtual", "virtual_bytes"},
        {"Memory limit", "limit_bytes"},
        {"Allocated from malloc", "heap_in_use_bytes"},
        {"Free in malloc", "heap_free_bytes"},
        {"  reclaimable by trim", "heap_reclaimable_bytes"},
        {"  pinned by live blocks", "heap_pinned_bytes"},
        {"Arenas", "arenas"},
        {"Threads", "threads"},
        {"Minor faults", "minor_faults"},
        {"Major faults", "major_faults"},
    };
    const json_t *diff = json_object_get(result, "diff");
    struct table table = {.alignment = "lrr"};
    table_baseline_heading(result, out);
    resident_add_rows(&table, result, true);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        bool is_size = text_ends_with(rows[i][1], "_bytes");
        if (json_get_figure(result, rows[i][1]) != FIGURE_UNKNOWN) {
            table_row(
                &table, "%s\t%s\t%s", rows[i][0],
                (is_size ? label_bytes : label_count)(result, rows[i][1]).text,
                diff != NULL
                    ? (is_size ? label_bytes_change : label_count_change)(diff, rows[i][1]).text
                    : "");
        }
    }
    table_flush(&table, out);
}

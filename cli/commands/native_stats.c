#include "cli/commands/view.h"
#include "cli/render/resident.h"
#include "common/text.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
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
    (void)values;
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

const struct view view_native_stats = {.render = render};

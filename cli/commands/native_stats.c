#include "cli/commands/view.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "lr"};
    table_bytes(&table, "RSS", result, "rss_bytes");
    table_bytes(&table, "PSS", result, "pss_bytes");
    table_bytes(&table, "Swap", result, "swap_bytes");
    table_bytes(&table, "Peak RSS", result, "peak_rss_bytes");
    table_bytes(&table, "Virtual", result, "virtual_bytes");
    table_bytes(&table, "Memory limit", result, "limit_bytes");
    table_bytes(&table, "Heap in use", result, "heap_in_use_bytes");
    table_bytes(&table, "Heap free", result, "heap_free_bytes");
    table_count(&table, "Threads", result, "threads");
    table_count(&table, "Minor faults", result, "minor_faults");
    table_count(&table, "Major faults", result, "major_faults");
    table_flush(&table, out);
}

const struct view view_native_stats = {.render = render};

#include "cli/commands/view.h"
#include "cli/render/counters.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "lr"};
    table_bytes(&table, "RSS", result, "rss_bytes");
    table_bytes(&table, "PSS", result, "pss_bytes");
    table_bytes(&table, "Swap", result, "swap_bytes");
    table_bytes(&table, "Memory limit", result, "limit_bytes");
    table_bytes(&table, "  used by the cgroup", result, "limit_used_bytes");
    table_bytes(&table, "Allocated from malloc", result, "heap_in_use_bytes");
    table_bytes(&table, "Free in malloc", result, "heap_free_bytes");
    table_bytes(&table, "  reclaimable by trim", result, "heap_reclaimable_bytes");
    table_bytes(&table, "  pinned by live blocks", result, "heap_pinned_bytes");
    table_row(&table, "Threads\t%s", label_count(result, "threads").text);
    if (json_integer_value(json_object_get(result, "heap_age_ms")) > 0) {
        table_row(&table, "Age of malloc's figures\t%s", label_time(result, "heap_age_ms").text);
    }
    if (json_integer_value(json_object_get(result, "pss_age_ms")) > 0) {
        table_row(&table, "Age of PSS\t%s", label_time(result, "pss_age_ms").text);
    }
    table_flush(&table, out);
    counters_render(result, out);
}

const struct view view_sample = {.render = render};

#include "cli/commands/view.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    if (json_get_flag(values, "dry_run")) {
        buffer_printf(out, "A trim would release %s of the %s that the allocator counts as free\n",
                      label_bytes(result, "reclaimable_bytes").text,
                      label_bytes(result, "free_bytes").text);
        return;
    }
    buffer_printf(out, "Released %s in %s\n", label_bytes(result, "released_bytes").text,
                  label_time(result, "duration_ms").text);
    struct table table = {.alignment = "lrlr"};
    table_row(&table, "RSS\t%s\t->\t%s", label_bytes(result, "rss_before_bytes").text,
              label_bytes(result, "rss_after_bytes").text);
    table_row(&table, "Swap\t%s\t->\t%s", label_bytes(result, "swap_before_bytes").text,
              label_bytes(result, "swap_after_bytes").text);
    table_flush(&table, out);
}

const struct view view_trim = {.render = render};

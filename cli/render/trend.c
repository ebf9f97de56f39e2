#include "cli/render/trend.h"

#include <time.h>

#include "common/array.h"

void trend_append_sparkline(const uint64_t *values, size_t count, bool in_unicode,
                            struct buffer *out)
{
    static const char *const bars[] = {"\u2581", "\u2582", "\u2583", "\u2584",
                                       "\u2585", "\u2586", "\u2587", "\u2588"};
    static const char *const marks[COUNT_OF(bars)] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    uint64_t lowest = FIGURE_UNKNOWN;
    uint64_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = min_u64(lowest, values[i]);
        highest = values[i] != FIGURE_UNKNOWN ? max_u64(highest, values[i]) : highest;
    }
    /* A change of under 1% must not look like a mountain. */
    double range = (double)max_u64(max_u64(highest - min_u64(lowest, highest), highest / 100), 1);
    for (size_t i = 0; i < count; i++) {
        if (values[i] == FIGURE_UNKNOWN) {
            buffer_append(out, " ", 1);
            continue;
        }
        size_t top = COUNT_OF(bars) - 1;
        size_t level = (size_t)((double)(values[i] - lowest) / range * (double)top + 0.5);
        buffer_printf(out, "%s", (in_unicode ? bars : marks)[min_u64(level, top)]);
    }
}

struct label trend_time(uint64_t unix_ms, bool with_date)
{
    struct label label = {"-"};
    time_t seconds = (time_t)(unix_ms / 1000);
    const struct tm *local = localtime(&seconds);
    if (local != NULL) {
        strftime(label.text, sizeof label.text, with_date ? "%Y-%m-%d %H:%M:%S" : "%H:%M:%S",
                 local);
    }
    return label;
}

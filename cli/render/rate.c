#include "cli/render/rate.h"

#include <string.h>

#include "cli/symbols/stack.h"

enum {
    SHOWN_FRAMES = 4
};

/* A span is never stretched to more than about ten times its length. */
void rate_append(const json_t *finding, uint64_t span_ms, int indent, struct buffer *out)
{
    static const struct {
        uint64_t min_span_ms;
        uint64_t in_an_hour;
        const char *words;
    } units[] = {{360000, 1, "an hour"}, {6000, 60, "a minute"}, {0, 3600, "a second"}};
    size_t unit = 0;
    while (span_ms < units[unit].min_span_ms) {
        unit++;
    }
    uint64_t bytes = json_get_figure(finding, "bytes_per_hour") / units[unit].in_an_hour;
    const json_t *frames[SHOWN_FRAMES];
    size_t count = stack_telling_frames(finding, frames, SHOWN_FRAMES);
    buffer_printf(out, "%*s%s %s%s\n", indent, "", units_bytes(bytes).text, units[unit].words,
                  count > 0 ? ", allocated by:" : "");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%*s", indent + 2, "");
        frames_append(frames[i], out);
        buffer_printf(out, "\n");
        if (strcmp(json_get_text(frames[i], "function"), "main") == 0) {
            break;
        }
    }
}

#include "cli/commands/view.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    buffer_printf(out, "Stopped profiling");
    if (json_object_get(result, "profiled_ms") != NULL) {
        buffer_printf(out, " after %s", label_time(result, "profiled_ms").text);
    }
    buffer_printf(out, "\n");
}

const struct view view_profile_stop = {.render = render};

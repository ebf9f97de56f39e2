#include "cli/commands/view.h"
#include "cli/profile/text.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    buffer_printf(out, "Profiling: ");
    profile_append_interval(result, out);
    buffer_printf(out, "\nRead it with profile_dump, and end it with profile_stop.\n");
}

const struct view view_profile_start = {.render = render};

#include "cli/commands/view.h"
#include "cli/render/resident.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    resident_render_stats(result, out);
}

const struct view view_native_stats = {.render = render};

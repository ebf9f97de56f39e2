#include "cli/commands/view.h"
#include "cli/render/census.h"

static json_t *run(struct task *task, struct error *err)
{
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    census_demangle(result, "types");
    census_keep_top(result, "types", task->values);
    return result;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    table_baseline_heading(result, out);
    census_render_types(result, census_rows(values), out);
    census_render_unexamined(result, out);
}

const struct view view_heap_histogram = {.run = run, .render = render};

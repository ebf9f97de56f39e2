#include "cli/commands/view.h"
#include "cli/render/census.h"
#include "cli/render/origin.h"

static json_t *run(struct task *task, struct error *err)
{
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    census_demangle(result, "groups");
    census_keep_top(result, "groups", task->values);
    if (result != NULL && !origin_resolve(result, json_object_get(result, "groups"),
                                          task->session->process.pid, err)) {
        json_decref(result);
        return NULL;
    }
    task->failed_check =
        json_get_flag(task->values, "fail") && json_get_figure(result, "leaked_blocks") != 0;
    return result;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    census_render_leaks(result, census_rows(values), out);
    census_render_unexamined(result, out);
}

const struct view view_leaks = {.run = run, .render = render};

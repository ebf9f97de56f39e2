#include "cli/commands/view.h"
#include "cli/profile/formats.h"
#include "cli/profile/text.h"

static json_t *run(struct task *task, struct error *err)
{
    json_t *dump = task_call(task, task->command, task->params, NULL, err);
    return profile_finish(dump, &task->session->process, task->values, task->output, err);
}

const struct view view_profile_dump = {
    .run = run, .render = profile_render, .check_file = formats_check_name};

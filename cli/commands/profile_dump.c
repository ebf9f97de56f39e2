#include "cli/profile/formats.h"
#include "cli/profile/text.h"

static json_t *run(struct task *task, struct error *err)
{
    return profile_finish(task, task_call(task, task->command, task->params, NULL, err), err);
}

const struct view view_profile_dump = {
    .run = run, .render = profile_render, .check_file = formats_check_name};

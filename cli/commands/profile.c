#include "cli/commands/view.h"
#include "cli/profile/formats.h"
#include "cli/profile/recording.h"
#include "cli/profile/text.h"
#include "cli/profile/wait.h"
#include "common/os/system.h"

static void renew(void *recording)
{
    recording_renew(recording);
}

static json_t *record(struct task *task, struct error *err)
{
    struct recording recording;
    if (!recording_start(&recording, task, task->params, err)) {
        return NULL;
    }
    uint64_t deadline_ns = task->session->client.deadline_ns;
    struct wait wait = {json_get_figure(task->values, "duration"), renew, &recording, false};
    if (!wait_for(task->session, &wait, err)) {
        return NULL;
    }
    double waited_ms = clock_ms_since(recording.started_ns);
    deadline_ns += deadline_ns != 0 ? clock_now_ns() - recording.started_ns : 0;
    json_t *dump = recording_dump(&recording, deadline_ns, err);
    if (dump == NULL) {
        return NULL;
    }
    recording_stop(&recording, deadline_ns, dump);
    if (wait.was_interrupted) {
        json_put_note(dump, "interrupted after %s of %s", units_time(waited_ms).text,
                      label_time(task->values, "duration").text);
    }
    return dump;
}

/* Names are looked up and the file is written only when the process is rid of the hooks. */
static json_t *run(struct task *task, struct error *err)
{
    if (!wait_hold(err)) {
        return NULL;
    }
    json_t *dump = record(task, err);
    wait_release();
    return profile_finish(dump, &task->session->process, task->values, task->output, err);
}

const struct view view_profile = {.run = run,
                                  .render = profile_render,
                                  .check_file = formats_check_name,
                                  .needs = "profile_start"};

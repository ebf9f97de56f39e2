#include <string.h>

#include "cli/commands/view.h"
#include "cli/profile/formats.h"
#include "cli/profile/text.h"
#include "cli/profile/wait.h"
#include "common/os/system.h"

enum {
    /* The agent's clock is coarser than ours, and lags on a busy virtual machine. */
    CLOCK_SLACK_MS = 200,
    /* The profiler is to be stopped even when --timeout has run out. */
    STOP_GRACE_MS = 5000
};

static json_t *call(struct task *task, const char *method, uint64_t deadline_ns, struct error *err)
{
    bool absent = false;
    json_t *params = json_object();
    json_t *result = session_connect(task->session, deadline_ns, &absent, err)
                         ? task_call(task, method, params, NULL, err)
                         : NULL;
    json_decref(params);
    if (result == NULL) {
        /* Its reply may yet come, and pass for that of the next request. */
        session_disconnect(task->session);
    }
    if (absent) {
        error_set(err, ERROR_UNREACHABLE,
                  "the agent has left process %d, and the profile with it; did it run another "
                  "program?",
                  task->session->process.pid);
    }
    return result;
}

static bool says_none_runs(const struct error *err)
{
    return err->code == ERROR_FAILED && strstr(err->message, "not running") != NULL;
}

static bool stop(struct task *task, uint64_t deadline_ns, struct error *err)
{
    json_t *result =
        call(task, "profile_stop",
             deadline_ns != 0 ? max_u64(deadline_ns, clock_after_ms(STOP_GRACE_MS)) : 0, err);
    json_decref(result);
    return result != NULL;
}

static void warn_of_leftover(struct task *task, struct error *err)
{
    if (process_is_alive(&task->session->process)) {
        error_hint(err, "the profiler may still be running; end it with: hpcmd %d profile_stop",
                   task->session->process.pid);
    }
}

/* The agent may have carried out a request whose reply came too late. The profile is ours if it is
 * younger than the request. */
static void undo_late_start(struct task *task, uint64_t asked_ns, struct error *err)
{
    struct error later;
    session_disconnect(task->session);
    json_t *dump = call(task, "profile_dump", clock_after_ms(STOP_GRACE_MS), &later);
    bool is_ours = dump != NULL && (double)json_get_figure(dump, "profiled_ms") <=
                                       clock_ms_since(asked_ns) + CLOCK_SLACK_MS;
    if (dump == NULL ? !says_none_runs(&later) : is_ours && !stop(task, clock_now_ns(), &later)) {
        warn_of_leftover(task, err);
    }
    json_decref(dump);
}

static bool start(struct task *task, struct error *err)
{
    uint64_t asked_ns = clock_now_ns();
    json_t *result = task_call(task, "profile_start", task->params, NULL, err);
    if (result == NULL && err->code == ERROR_TIMEOUT) {
        undo_late_start(task, asked_ns, err);
    }
    json_decref(result);
    return result != NULL;
}

/* `waited_ms` is the least age that our own profile can have. */
static json_t *dump_and_stop(struct task *task, double waited_ms, uint64_t deadline_ns,
                             struct error *err)
{
    struct error later;
    json_t *dump = call(task, "profile_dump", deadline_ns, err);
    if (dump == NULL) {
        if (says_none_runs(err)) {
            error_hint(err, "someone else has stopped it meanwhile");
        } else if (!stop(task, deadline_ns, &later)) {
            warn_of_leftover(task, err);
        }
        return NULL;
    }
    if ((double)json_get_figure(dump, "profiled_ms") + CLOCK_SLACK_MS < waited_ms) {
        error_set(err, ERROR_FAILED, "someone else has stopped the profile, and started another");
        error_hint(err, "that one runs on; read it with profile_dump");
        json_decref(dump);
        return NULL;
    }
    if (!stop(task, deadline_ns, &later)) {
        json_put_note(dump, "the profiler could not be stopped: %s", later.message);
        task->failed_check = true;
    }
    return dump;
}

static json_t *record(struct task *task, struct error *err)
{
    uint64_t deadline_ns = task->session->client.deadline_ns;
    uint64_t started_ns = clock_now_ns();
    bool interrupted = false;
    if (!wait_for(task->session, json_get_figure(task->values, "duration"), &interrupted, err)) {
        return NULL;
    }
    double waited_ms = clock_ms_since(started_ns);
    deadline_ns += deadline_ns != 0 ? clock_now_ns() - started_ns : 0;
    json_t *dump = dump_and_stop(task, waited_ms, deadline_ns, err);
    if (dump != NULL && interrupted) {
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
    json_t *dump = start(task, err) ? record(task, err) : NULL;
    wait_release();
    return profile_finish(dump, &task->session->process, task->values, task->output, err);
}

const struct view view_profile = {.run = run,
                                  .render = profile_render,
                                  .check_file = formats_check_name,
                                  .needs = "profile_start"};

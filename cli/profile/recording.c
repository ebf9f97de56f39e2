#include "cli/profile/recording.h"

#include <string.h>

#include "common/os/system.h"

enum {
    /* The agent's clock is coarser than ours, and lags on a busy virtual machine. */
    CLOCK_SLACK_MS = 200,
    /* The profiler is to be stopped even when --timeout has run out. */
    STOP_GRACE_MS = 5000,
    LEASE_MS = 10000,
    RENEWAL_MS = 1000
};

json_t *recording_call(struct task *task, const char *method, uint64_t deadline_ns,
                       struct error *err)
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
    json_t *result = recording_call(
        task, "profile_stop",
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
    json_t *dump = recording_call(task, "profile_dump", clock_after_ms(STOP_GRACE_MS), &later);
    if (dump == NULL) {
        if (!says_none_runs(&later)) {
            warn_of_leftover(task, err);
        }
        return;
    }
    bool is_ours =
        (double)json_get_figure(dump, "profiled_ms") <= clock_ms_since(asked_ns) + CLOCK_SLACK_MS;
    if (is_ours && !stop(task, clock_now_ns(), &later)) {
        warn_of_leftover(task, err);
    }
    json_decref(dump);
}

bool recording_start(struct recording *recording, struct task *task, const json_t *params,
                     struct error *err)
{
    uint64_t asked_ns = clock_now_ns();
    bool is_leased = json_get_flag(task->session->hello, "profile_lease");
    json_t *request = json_deep_copy(params);
    json_put_figure(request, "lease", is_leased ? LEASE_MS : FIGURE_UNKNOWN);
    json_t *result = task_call(task, "profile_start", request, NULL, err);
    if (result == NULL && err->code == ERROR_TIMEOUT) {
        undo_late_start(task, asked_ns, err);
    }
    *recording = (struct recording){task, clock_now_ns(), clock_now_ns(), is_leased};
    json_decref(request);
    json_decref(result);
    return result != NULL;
}

void recording_renew(struct recording *recording)
{
    if (!recording->is_leased || clock_ms_since(recording->renewed_ns) < RENEWAL_MS) {
        return;
    }
    /* An agent that is away or busy does not count that time, so the next renewal will do. */
    struct error later;
    struct session *session = recording->task->session;
    bool was_connected = session->hello != NULL;
    bool absent = false;
    json_t *params = json_pack("{s:b}", "renew_profile", true);
    json_t *reply = session_connect(session, clock_after_ms(RENEWAL_MS), &absent, &later)
                        ? client_call(&session->client, "hello", params, NULL, &later)
                        : NULL;
    if (reply == NULL || !was_connected) {
        session_disconnect(session);
    }
    json_decref(reply);
    json_decref(params);
    recording->renewed_ns = clock_now_ns();
}

json_t *recording_dump(struct recording *recording, uint64_t deadline_ns, struct error *err)
{
    struct task *task = recording->task;
    struct error later;
    double min_age_ms = clock_ms_since(recording->started_ns);
    json_t *dump = recording_call(task, "profile_dump", deadline_ns, err);
    if (dump == NULL) {
        if (says_none_runs(err)) {
            error_hint(err, "someone else has stopped it meanwhile%s",
                       recording->is_leased ? ", or hpcmd was suspended for over 10 s" : "");
        } else if (!stop(task, deadline_ns, &later)) {
            warn_of_leftover(task, err);
        }
        return NULL;
    }
    if ((double)json_get_figure(dump, "profiled_ms") + CLOCK_SLACK_MS < min_age_ms) {
        error_set(err, ERROR_FAILED, "someone else has stopped the profile, and started another");
        error_hint(err, "that one runs on; read it with profile_dump");
        json_decref(dump);
        return NULL;
    }
    return dump;
}

void recording_stop(struct recording *recording, uint64_t deadline_ns, json_t *result)
{
    struct error failure;
    if (!stop(recording->task, deadline_ns, &failure) && !says_none_runs(&failure)) {
        json_put_note(result, "the profiler could not be stopped: %s", failure.message);
        recording->task->failed_check = true;
    }
}

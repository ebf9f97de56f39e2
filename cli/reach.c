#include "cli/reach.h"

#include <string.h>

#include "cli/attach/attach.h"
#include "cli/attach/preload.h"
#include "cli/client/worker.h"
#include "cli/commands/view.h"
#include "cli/execute.h"
#include "cli/help.h"
#include "cli/render/console.h"
#include "cli/sources/outside.h"

enum {
    ATTACH_ATTEMPTS = 3
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names != NULL && strcmp(*names, name) != 0) {
        names++;
    }
    return *names != NULL;
}

static bool can_do_with_kernel(const struct invocation *step)
{
    return is_among(step->name, (const char *const[]){"maps", "native_stats", "sample", "watch",
                                                      "metrics", NULL});
}

static bool works_from_outside(const struct invocation *step)
{
    if (step->spec == NULL || json_get_flag(step->given, "baseline") ||
        json_get_flag(step->given, "diff") || json_get_flag(step->given, "raw")) {
        return false;
    }
    return can_do_with_kernel(step) || json_get_flag(step->given, "dry_run") ||
           is_among(step->name,
                    (const char *const[]){"diagnose", "leaks", "holders", "heap_histogram",
                                          "heap_dump", "malloc_info", "threads", "heaps", NULL});
}

/* Each command of a script chooses its way anew. */
static void leave_outside(struct session *session)
{
    if (session->is_outside) {
        session_disconnect(session);
        worker_free_target(session->local);
        session->local = NULL;
        session->is_outside = false;
    }
}

static bool go_outside(struct session *session, const struct invocation *step, struct error *err)
{
    if (!works_from_outside(step)) {
        error_set(err, ERROR_UNSUPPORTED, "%.100s%s needs an agent in the process", step->name,
                  json_object_size(step->given) > 0 ? " with these options" : "");
        return error_hint(err, strcmp(step->name, "trim") == 0
                                   ? "leave --outside out, or use trim --dry-run"
                                   : "leave --outside out");
    }
    if (session->process.pid == 0) {
        error_set(err, ERROR_UNREACHABLE, "the process is in a pid namespace that we do not see");
        return error_hint(err, "leave --outside out");
    }
    session_disconnect(session);
    session->local = outside_create(&session->process, json_get_flag(step->common, "force"), err);
    session->is_outside = session->local != NULL;
    return session->is_outside;
}

/* `err` says why the attach has failed, and stays so unless there is another way. */
static bool fall_back(struct session *session, const struct invocation *step,
                      enum attach_result result, struct error *err)
{
    bool is_denied = err->code == ERROR_PERMISSION || err->code == ERROR_UNSUPPORTED;
    bool may_help = result == ATTACH_IMPOSSIBLE || (is_denied && can_do_with_kernel(step));
    struct error ignored;
    if (!may_help || !go_outside(session, step, &ignored)) {
        return false;
    }
    if (!session->knows_of_outside) {
        console_notice("%s; reading it from outside", err->message);
    }
    session->knows_of_outside = true;
    return true;
}

static bool wants_outside(const struct session *session, const struct invocation *step)
{
    /* A core file has its `local` source already, and needs no --outside. */
    return session->local == NULL && json_get_flag(step->common, "outside");
}

bool reach_process(struct session *session, const struct invocation *step, bool *absent,
                   struct error *err)
{
    uint64_t deadline_ns = execute_deadline(step->common);
    *absent = false;
    leave_outside(session);
    if (wants_outside(session, step) && !go_outside(session, step, err)) {
        return false;
    }
    if (session_connect(session, deadline_ns, absent, err)) {
        return true;
    }
    /* Only an application that links the agent has commands of its own. */
    if (*absent && step->spec == NULL) {
        return help_unknown_command(step->name, NULL, err);
    }
    if (!*absent) {
        return false;
    }
    bool was_to_preload = !preload_check(&session->process, err);
    if (!session->may_attach || json_get_flag(step->common, "no_attach") ||
        view_find(step->name)->never_attaches) {
        return false;
    }
    if (was_to_preload && !session->knows_of_outside) {
        console_notice("%s; %s", err->message, err->hint);
    }
    /* The process may run another program, or be detached, before we have connected. */
    for (int attempt = 0; attempt < ATTACH_ATTEMPTS && *absent; attempt++) {
        enum attach_result result =
            attach_agent(&session->process, json_get_flag(step->common, "force"), deadline_ns, err);
        if (result == ATTACH_LOADED) {
            console_notice("attached to process %d", session->process.pid);
        } else if (result != ATTACH_FOUND && !fall_back(session, step, result, err)) {
            return false;
        }
        if (session_connect(session, deadline_ns, absent, err)) {
            return true;
        }
    }
    return *absent && error_hint(err, "the agent left again each time; try again");
}

bool reach_prepare(struct session *session, const struct invocation *step, struct error *err)
{
    leave_outside(session);
    if (wants_outside(session, step)) {
        return go_outside(session, step, err);
    }
    bool absent = false;
    if (session->may_attach) {
        session_dial(session, 0, &absent, err);
        session_disconnect(session);
    }
    if (absent && session->attach_ns != 0 && !json_get_flag(step->common, "no_attach")) {
        return go_outside(session, step, err);
    }
    session->attach_ns = 0;
    return !absent || reach_process(session, step, &absent, err);
}

#include "cli/execute.h"

#include <string.h>

#include "cli/commands/view.h"
#include "cli/files/streams.h"
#include "cli/fleet/fleet.h"
#include "cli/help.h"
#include "cli/profile/wait.h"
#include "cli/reach.h"
#include "cli/render/console.h"
#include "cli/render/skipped.h"
#include "cli/service/summary.h"
#include "common/os/system.h"
#include "common/version.h"

enum {
    /* A process that has just started may yet change its user, its namespaces or its program, and
     * an attached agent is in the way of that. */
    SETTLE_MS = 3000
};

enum exit_status execute_status_of(const struct error *err)
{
    if (err->code == ERROR_USAGE || err->code == ERROR_UNKNOWN_COMMAND) {
        return EXIT_WRONG_USAGE;
    }
    return err->code == ERROR_UNREACHABLE || err->code == ERROR_PERMISSION ? EXIT_UNREACHABLE
                                                                           : EXIT_COMMAND_FAILED;
}

uint64_t execute_deadline(const json_t *common)
{
    uint64_t timeout_ms = json_get_figure(common, "timeout");
    return timeout_ms != FIGURE_UNKNOWN ? clock_after_ms(timeout_ms) : 0;
}

static bool check_offered(const struct session *session, const struct invocation *step,
                          const struct view *view, struct error *err)
{
    if (session_find_command(session, view->needs != NULL ? view->needs : step->name) != NULL) {
        return true;
    }
    if (step->spec == NULL) {
        return help_unknown_command(step->name, session, err);
    }
    error_set(err, ERROR_UNSUPPORTED,
              "the agent in this process is version %s and has no command '%s'; this hpcmd "
              "is " HPCMD_VERSION,
              json_get_text(session->hello, "version"), step->name);
    return error_hint(err,
                      "an agent stays until its process ends; the next start can have a newer one");
}

/* An option that was not given is not sent, so an older agent need not know it. */
static json_t *params_of(const struct invocation *step)
{
    json_t *params = json_deep_copy(step->given);
    for (const struct option_spec *option = step->spec != NULL ? step->spec->options : NULL;
         option != NULL && option->name != NULL; option++) {
        if (option->local) {
            json_object_del(params, option->name);
        } else if (json_object_get(step->common, option->name) != NULL) {
            json_object_set(params, option->name, json_object_get(step->common, option->name));
        }
    }
    return params;
}

static json_t *run_task(struct task *task, const struct view *view, struct error *err)
{
    uint64_t start_ns = clock_now_ns();
    json_t *result = view->run != NULL ? view->run(task, err)
                                       : task_call(task, task->command, task->params, NULL, err);
    if (result == NULL || task->output == NULL) {
        return result;
    }
    if (!output_commit(task->output, err)) {
        json_decref(result);
        return NULL;
    }
    json_put_text(result, "file", task->output->path);
    json_put_figure(result, "file_bytes", task->output->bytes);
    if (json_object_get(result, "duration_ms") != NULL) {
        json_put_real(result, "duration_ms", clock_ms_since(start_ns));
    }
    return result;
}

static bool print_result(const struct task *task, const struct invocation *step,
                         const struct view *view, json_t *result, struct error *err)
{
    if (json_get_flag(step->common, "json")) {
        json_put_figure(result, "pid", (uint64_t)session_pid(task->session));
        skipped_put(task->session, result);
        return console_json(streams_beside(step->file), result, err);
    }
    struct buffer text = {0};
    view->render(result, task->values, &text);
    console_append_notes(result, &text);
    return console_text(streams_beside(step->file), &text, err);
}

static enum exit_status status_of_unreached(const struct invocation *step, const struct error *err)
{
    if (json_get_flag(step->common, "outside") && err->code == ERROR_UNSUPPORTED) {
        return EXIT_COMMAND_FAILED;
    }
    return err->code == ERROR_UNKNOWN_COMMAND ? EXIT_WRONG_USAGE : EXIT_UNREACHABLE;
}

/* The result goes to `kept` in place of being printed, unless that is NULL. */
static enum exit_status perform(struct session *session, const struct invocation *step,
                                struct output *output, json_t **kept, struct error *err)
{
    const struct view *view = view_find(step->name);
    bool absent = false;
    if (!reach_process(session, step, &absent, err)) {
        if (absent && view->never_attaches) {
            json_t *nothing = json_object();
            bool printed =
                print_result(&(struct task){.session = session}, step, view, nothing, err);
            json_decref(nothing);
            return printed ? EXIT_DONE : EXIT_COMMAND_FAILED;
        }
        return status_of_unreached(step, err);
    }
    if (!check_offered(session, step, view, err)) {
        return execute_status_of(err);
    }
    json_t *values = json_deep_copy(step->given);
    options_add_defaults(step->spec != NULL ? step->spec->options : NULL, values);
    struct task task = {.session = session,
                        .command = step->name,
                        .values = values,
                        .params = params_of(step),
                        .output = output,
                        .max_bytes = json_get_figure(step->common, "max_size")};
    if (output != NULL) {
        output->quota = task_quota(&task);
    }
    json_t *result = run_task(&task, view, err);
    if (kept != NULL) {
        *kept = json_incref(result);
    }
    bool ok = result != NULL && (kept != NULL || print_result(&task, step, view, result, err));
    enum exit_status status = ok ? EXIT_DONE : execute_status_of(err);
    if (status == EXIT_DONE && (task.failed_check || task.check_status != 0)) {
        status = task.failed_check ? EXIT_COMMAND_FAILED : (enum exit_status)task.check_status;
        err->message[0] = '\0';
    }
    json_decref(result);
    json_decref(task.params);
    json_decref(values);
    return status;
}

static bool check_file(const struct invocation *step, size_t processes, struct error *err)
{
    if (processes > 1 && strstr(step->file, "%p") == NULL) {
        error_set(err, ERROR_USAGE, "%zu processes would write to the one file %s", processes,
                  step->file);
        return error_hint(err, "put %%p, which stands for the pid, into the name");
    }
    const struct view *view = view_find(step->name);
    if (streams_find_standard(step->file) == 1 && view->writes_binary &&
        streams_is_terminal(stdout)) {
        error_set(err, ERROR_USAGE, "%s writes binary data, and standard output is a terminal",
                  step->name);
        return error_hint(err, "give a file's name, or redirect the output");
    }
    return view->check_file == NULL || view->check_file(step->file, err);
}

static void report(const struct invocation *step, pid_t pid, const struct error *err)
{
    if (err->message[0] != '\0') {
        console_error(json_get_flag(step->common, "json") ? streams_beside(step->file) : NULL, pid,
                      err);
    }
}

/* The file is opened first, so that a wrong name costs the process nothing. */
static enum exit_status perform_with_file(struct session *session, const struct invocation *step,
                                          json_t **kept, struct error *err)
{
    if (step->file == NULL) {
        return perform(session, step, NULL, kept, err);
    }
    struct output output;
    if (!output_open(&output, step->file, session_pid(session),
                     json_get_flag(step->common, "overwrite"), err)) {
        return execute_status_of(err);
    }
    enum exit_status status = perform(session, step, &output, kept, err);
    output_close(&output);
    return status;
}

static enum exit_status run_step(struct session *session, const struct invocation *step)
{
    struct error err;
    enum exit_status status = perform_with_file(session, step, NULL, &err);
    if (status != EXIT_DONE) {
        report(step, session_pid(session), &err);
    }
    return status;
}

static const struct summary *find_summary(const struct service *service,
                                          const struct invocation *step)
{
    if (!service->is_whole) {
        return NULL;
    }
    if (strcmp(step->name, "diagnose") == 0) {
        return &summary_diagnose;
    }
    return strcmp(step->name, "trim") == 0 ? &summary_trim : NULL;
}

struct summed_step {
    const struct invocation *step;
    enum exit_status worst;
};

static json_t *ask_member(void *context, struct session *session, bool only_reach,
                          struct error *err)
{
    struct summed_step *summed = context;
    const struct invocation *step = summed->step;
    json_t *result = NULL;
    bool absent = false;
    enum exit_status status = EXIT_DONE;
    if (wait_was_interrupted()) {
        error_set(err, ERROR_FAILED, "interrupted before its turn");
        status = EXIT_COMMAND_FAILED;
    } else if (!only_reach) {
        status = perform_with_file(session, step, &result, err);
    } else if (reach_process(session, step, &absent, err)) {
        result = json_object();
    } else {
        status = status_of_unreached(step, err);
    }
    session_disconnect(session);
    if (status != EXIT_DONE && !process_is_alive(&session->process)) {
        error_set(err, ERROR_UNREACHABLE, "process %d has ended", session->process.pid);
        status = EXIT_UNREACHABLE;
    }
    if (result == NULL && !json_get_flag(step->common, "json")) {
        console_notice("%d: %s%s%s", session->process.pid, err->message,
                       err->hint[0] != '\0' ? "; " : "", err->hint);
    }
    summed->worst = status > summed->worst ? status : summed->worst;
    return result;
}

static enum exit_status run_summed(struct service *service, session_list *sessions,
                                   const struct invocation *step)
{
    const struct summary *summary = find_summary(service, step);
    struct summed_step summed = {.step = step};
    json_t *values = json_deep_copy(step->given);
    options_add_defaults(step->spec->options, values);
    struct roster roster = {.service = service,
                            .sessions = sessions,
                            .values = values,
                            .ask = ask_member,
                            .context = &summed};
    json_t *result = json_object();
    struct error err;
    bool ok = roster_fill(&roster, &err) && summary->run(&roster, result, &err);
    if (ok && json_get_flag(step->common, "json")) {
        ok = console_json(streams_beside(step->file), result, &err);
    } else if (ok) {
        struct buffer text = {0};
        summary->render(result, values, &text);
        console_append_notes(result, &text);
        ok = console_text(streams_beside(step->file), &text, &err);
    }
    if (!ok) {
        report(step, 0, &err);
    }
    json_decref(result);
    json_decref(values);
    roster_free(&roster);
    return ok || summed.worst != EXIT_DONE ? summed.worst : EXIT_COMMAND_FAILED;
}

static bool is_joint(const struct invocation *step)
{
    return view_find(step->name)->run_jointly != NULL;
}

struct joint_step {
    struct service *service;
    const struct invocation *step;
};

/* The command shows a member that cannot be reached as silent, and this says why. */
static void prepare_member(struct session *session, const struct invocation *step)
{
    struct error err;
    if (!reach_prepare(session, step, &err) && process_is_alive(&session->process)) {
        console_notice("%s", err.message);
    }
}

static bool renew(struct joint_task *task, struct error *err)
{
    const struct joint_step *joint = task->context;
    session_list *sessions = task->sessions;
    size_t known = sessions->count;
    if (!service_add_new(joint->service, sessions, err)) {
        return false;
    }
    for (size_t i = 0; i < sessions->count; i++) {
        struct session *session = &sessions->items[i];
        bool is_due = session->attach_ns != 0 && session->attach_ns <= clock_now_ns();
        if (is_due || i >= known) {
            session->attach_ns = is_due ? 0 : clock_after_ms(SETTLE_MS);
            prepare_member(session, joint->step);
        }
    }
    return true;
}

static enum exit_status run_jointly(struct service *service, session_list *sessions,
                                    const struct invocation *step)
{
    struct error err;
    for (size_t i = 0; i < sessions->count; i++) {
        if (service->is_whole) {
            prepare_member(&sessions->items[i], step);
            continue;
        }
        if (reach_prepare(&sessions->items[i], step, &err)) {
            continue;
        }
        report(step, session_pid(&sessions->items[i]), &err);
        if (step->file == NULL || json_get_flag(step->common, "outside")) {
            return status_of_unreached(step, &err);
        }
    }
    json_t *values = json_deep_copy(step->given);
    options_add_defaults(step->spec->options, values);
    struct joint_task task = {
        .sessions = sessions,
        .values = values,
        .common = step->common,
        .file = step->file,
        .is_service = service->is_whole,
        .renew = service->is_whole || service->kind == SERVICE_LISTENING ? renew : NULL,
        .context = &(struct joint_step){service, step}};
    bool ok = view_find(step->name)->run_jointly(&task, &err);
    json_decref(values);
    for (size_t i = 0; i < sessions->count; i++) {
        session_disconnect(&sessions->items[i]);
    }
    if (!ok) {
        report(step, 0, &err);
        return execute_status_of(&err);
    }
    return task.missed_some ? EXIT_UNREACHABLE : EXIT_DONE;
}

/* Runs the steps on one process after another. */
static enum exit_status run_in_turn(session_list *sessions, const struct invocation *steps,
                                    size_t count)
{
    enum exit_status worst = EXIT_DONE;
    for (struct session *session = sessions->items; session < sessions->items + sessions->count;
         session++) {
        if (session->has_failed) {
            continue;
        }
        if (sessions->count > 1 && !json_get_flag(steps[0].common, "json")) {
            printf("%s%d:\n", session > sessions->items ? "\n" : "", session_pid(session));
            fflush(stdout);
        }
        enum exit_status status = EXIT_DONE;
        for (size_t i = 0; i < count && status == EXIT_DONE; i++) {
            status = run_step(session, &steps[i]);
        }
        session_disconnect(session);
        session->has_failed = status != EXIT_DONE;
        worst = status > worst ? status : worst;
    }
    return worst;
}

enum exit_status execute_script(const struct script *script, struct service *service,
                                session_list *sessions)
{
    const struct invocation *end = script->steps.items + script->steps.count;
    for (const struct invocation *step = script->steps.items; step < end; step++) {
        struct error err;
        if (step->file != NULL && !is_joint(step) && !check_file(step, sessions->count, &err)) {
            report(step, 0, &err);
            return EXIT_WRONG_USAGE;
        }
    }
    enum exit_status worst = EXIT_DONE;
    for (const struct invocation *step = script->steps.items; step < end;) {
        size_t count = 0;
        while (step + count < end && !is_joint(step + count) &&
               find_summary(service, step + count) == NULL) {
            count++;
        }
        enum exit_status status = EXIT_DONE;
        if (count > 0) {
            status = run_in_turn(sessions, step, count);
        } else {
            status = (is_joint(step) ? run_jointly : run_summed)(service, sessions, step);
        }
        worst = status > worst ? status : worst;
        if (is_joint(step) && status != EXIT_DONE && status != EXIT_UNREACHABLE) {
            break;
        }
        step += max_u64(count, 1);
    }
    return worst;
}

size_t execute_connections_wanted(const struct script *script)
{
    return is_joint(&script->steps.items[0]) ? fleet_capacity() : 0;
}

enum exit_status execute_on_nothing(const struct script *script)
{
    const struct invocation *step = &script->steps.items[0];
    bool renews_file = is_joint(step) && step->file != NULL;
    return renews_file ? run_jointly(&(struct service){0}, &(session_list){0}, step) : EXIT_DONE;
}

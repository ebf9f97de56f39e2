#include <stdio.h>
#include <string.h>

#include "agent/dispatch/call.h"
#include "agent/history/application.h"
#include "agent/hpcmd.h"
#include "agent/lifecycle.h"
#include "agent/runtime/caller.h"
#include "protocol/commands.h"

struct visit {
    struct caller caller;
    struct error err;
};

struct destination {
    hpcmd_write_fn *write;
    void *context;
};

static void enter(struct visit *visit)
{
    visit->caller = caller_enter();
    lifecycle_prepare();
}

static int leave(const struct visit *visit, bool ok, struct hpcmd_error *error)
{
    if (!ok && error != NULL) {
        snprintf(error->code, sizeof error->code, "%s", error_code_name(visit->err.code));
        snprintf(error->message, sizeof error->message, "%s%s%s", visit->err.message,
                 visit->err.hint[0] != '\0' ? "; " : "", visit->err.hint);
    }
    caller_leave(visit->caller);
    return ok ? 0 : -1;
}

int hpcmd_start(const char *options, struct hpcmd_error *error)
{
    struct visit visit;
    enter(&visit);
    return leave(&visit, lifecycle_start(options != NULL ? options : "", &visit.err), error);
}

int hpcmd_stop(struct hpcmd_error *error)
{
    struct visit visit;
    enter(&visit);
    return leave(&visit, lifecycle_stop(&visit.err), error);
}

int hpcmd_register(const char *name, const char *summary, hpcmd_command_fn *run, void *context,
                   struct hpcmd_error *error)
{
    struct visit visit;
    enter(&visit);
    if (name == NULL || run == NULL) {
        error_set(&visit.err, ERROR_USAGE, "a command needs a name and a function");
        return leave(&visit, false, error);
    }
    bool ok = lifecycle_register(name, summary != NULL ? summary : "", run, context, &visit.err);
    return leave(&visit, ok, error);
}

int hpcmd_event(const char *name, double duration_ms, const struct hpcmd_value *values,
                size_t count, struct hpcmd_error *error)
{
    struct visit visit;
    enter(&visit);
    return leave(&visit, application_add_event(name, duration_ms, values, count, &visit.err),
                 error);
}

void hpcmd_reply_result(struct hpcmd_reply *reply, const char *json_object)
{
    custom_reply(reply, json_object != NULL ? json_object : "{}");
}

void hpcmd_reply_error(struct hpcmd_reply *reply, const char *message)
{
    custom_fail(reply, message != NULL ? message : "the application's command failed");
}

static bool write_to_application(void *context, const void *data, size_t size, struct error *err)
{
    const struct destination *destination = context;
    return destination->write(data, size, destination->context) == 0 ||
           error_set(err, ERROR_IO, "the application's callback cancelled the dump");
}

static bool follow_call(struct call *call, const struct sink *sink, struct error *err)
{
    for (enum call_event event = call_step(call); event != CALL_DONE; event = call_step(call)) {
        call_tick(call);
        if (event == CALL_WAITING) {
            channel_await(call_fd(call), CALL_TICK_MS);
        } else if (sink != NULL && !call_pass_frame(call, sink, err)) {
            return false;
        }
    }
    return true;
}

static bool execute(const char *command, const char *params_text, const struct sink *sink,
                    char **result_text, struct error *err)
{
    json_error_t cause = {0};
    json_t *params = json_loads(params_text != NULL ? params_text : "{}", 0, &cause);
    if (!json_is_object(params)) {
        json_decref(params);
        return error_set(err, ERROR_USAGE, "the parameters must be a JSON object%s%s",
                         cause.text[0] != '\0' ? ": " : "", cause.text);
    }
    struct call call;
    call_start(&call, command, params);
    json_decref(params);
    struct error cancelled;
    bool followed = follow_call(&call, sink, err);
    json_t *result = call_finish(&call, followed ? err : &cancelled);
    bool ok = followed && result != NULL;
    if (ok && result_text != NULL) {
        struct buffer text = {0};
        json_append_to(&text, result);
        ok = !text.failed || error_no_memory(err);
        if (ok) {
            *result_text = text.data;
        } else {
            buffer_free(&text);
        }
    }
    json_decref(result);
    return ok;
}

int hpcmd_execute(const char *command, const char *params, char **result, struct hpcmd_error *error)
{
    struct visit visit;
    enter(&visit);
    if (result != NULL) {
        *result = NULL;
    }
    const struct command_spec *spec = command != NULL ? command_find(command) : NULL;
    bool ok = false;
    if (command == NULL) {
        error_set(&visit.err, ERROR_USAGE, "no command was given");
    } else if (spec != NULL && spec->file == FILE_REQUIRED) {
        error_set(&visit.err, ERROR_USAGE, "%s writes a file; call hpcmd_heap_dump()", spec->name);
    } else {
        ok = execute(command, params, NULL, result, &visit.err);
    }
    return leave(&visit, ok, error);
}

int hpcmd_heap_dump(const char *params, hpcmd_write_fn *write, void *context, char **result,
                    struct hpcmd_error *error)
{
    struct visit visit;
    enter(&visit);
    if (result != NULL) {
        *result = NULL;
    }
    struct destination destination = {write, context};
    bool ok = write != NULL
                  ? execute("heap_dump", params,
                            &(struct sink){.write = write_to_application, .context = &destination},
                            result, &visit.err)
                  : error_set(&visit.err, ERROR_USAGE, "a heap dump needs a callback");
    return leave(&visit, ok, error);
}

void hpcmd_free(char *result)
{
    memory_free(result);
}

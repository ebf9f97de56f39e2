#include "agent/dispatch/custom.h"

#include <stdio.h>
#include <string.h>

#include "agent/runtime/guest.h"
#include "agent/runtime/lock.h"
#include "common/array.h"
#include "common/heap/contexts.h"
#include "common/text.h"
#include "protocol/commands.h"

enum {
    MAX_COMMANDS = MAX_CONTEXTS,
    MAX_NAME_BYTES = 63
};

#define NO_RUNNER GUEST_ROLES

struct custom_command {
    char *name;
    char *summary;
    hpcmd_command_fn *run;
};

struct hpcmd_reply {
    json_t *result;
    bool failed;
    struct error failure;
};

struct custom_run {
    const struct custom_command *command;
    struct buffer params;
    struct hpcmd_reply reply;
    atomic_bool done;
    _Atomic int owners;
    struct custom_run *next;
};

/* Entries are only added, so readers need no lock. */
static struct custom_command commands[MAX_COMMANDS];
static volatile struct contexts contexts = {.mark = CONTEXTS_MARK};
static _Atomic size_t command_count;

static struct lock queue_lock;
static struct condition queue_changed;
static struct custom_run *queue;
/* The role of the thread that takes the commands, or NO_RUNNER. Any other runner exits. */
static _Atomic enum guest_role runner = NO_RUNNER;
static bool is_executing; /* maybe on a thread that could not leave */

static const struct custom_command *find(const char *name)
{
    for (size_t i = 0; i < command_count; i++) {
        if (text_same_name(commands[i].name, name)) {
            return &commands[i];
        }
    }
    return NULL;
}

bool custom_register(const char *name, const char *summary, hpcmd_command_fn *run, void *context,
                     struct error *err)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
    if (length == 0 || length > MAX_NAME_BYTES || name[length] != '\0') {
        return error_set(err, ERROR_USAGE,
                         "a command's name is 1 to %d letters, digits, '_' or '.'", MAX_NAME_BYTES);
    }
    if (command_find(name) != NULL || find(name) != NULL || text_same_name(name, "hello") ||
        text_same_name(name, "help")) {
        return error_set(err, ERROR_USAGE, "there is already a command '%s'", name);
    }
    if (command_count == MAX_COMMANDS) {
        return error_set(err, ERROR_USAGE, "an application can register %d commands", MAX_COMMANDS);
    }
    struct custom_command command = {text_copy(name), text_copy(summary), run};
    if (command.name == NULL || command.summary == NULL) {
        memory_free(command.name);
        memory_free(command.summary);
        return error_no_memory(err);
    }
    commands[command_count] = command;
    contexts.pointers[command_count] = context;
    command_count++;
    return true;
}

void custom_list(json_t *list)
{
    for (size_t i = 0; i < command_count; i++) {
        json_t *item = json_push_object(list);
        json_put_text(item, "name", commands[i].name);
        json_put_text(item, "summary", commands[i].summary);
    }
}

void custom_reply(struct hpcmd_reply *reply, const char *json)
{
    json_error_t cause;
    json_decref(reply->result);
    reply->result = json_loads(json, 0, &cause);
    if (!json_is_object(reply->result)) {
        error_set(&reply->failure, ERROR_FAILED,
                  "the application's command did not answer with a JSON object%s%s",
                  cause.text[0] != '\0' ? ": " : "", cause.text);
        reply->failed = true;
    }
}

void custom_fail(struct hpcmd_reply *reply, const char *message)
{
    error_set(&reply->failure, ERROR_FAILED, "%s", message);
    reply->failed = true;
}

static void release(struct custom_run *run)
{
    if (--run->owners == 0) {
        json_decref(run->reply.result);
        buffer_free(&run->params);
        memory_free(run);
    }
}

static void execute(struct custom_run *run)
{
    /* If the client has left while this waited, nobody wants it any more. */
    if (run->owners > 1) {
        run->command->run(run->params.data, &run->reply,
                          contexts.pointers[run->command - commands]);
    }
    run->done = true;
    release(run);
}

static void serve_queue(void)
{
    enum guest_role self = guest_is(GUEST_RUNNER) ? GUEST_RUNNER : GUEST_RELIEF;
    lock_take(&queue_lock);
    while (runner == self) {
        struct custom_run *run = queue;
        if (run == NULL || is_executing) {
            condition_wait(&queue_changed, &queue_lock);
            continue;
        }
        queue = run->next;
        is_executing = true;
        lock_give(&queue_lock);
        execute(run);
        lock_take(&queue_lock);
        is_executing = false;
        condition_signal(&queue_changed);
    }
    lock_give(&queue_lock);
}

bool custom_start_runner(struct error *err)
{
    if (command_count == 0 || runner != NO_RUNNER) {
        return true;
    }
    custom_stop_runner();
    enum guest_role role = guest_tid(GUEST_RUNNER) == 0 ? GUEST_RUNNER : GUEST_RELIEF;
    if (guest_tid(role) != 0) {
        return error_set(err, ERROR_BUSY, "the threads for its commands have not ended yet");
    }
    runner = role;
    bool ok = guest_start(role, serve_queue, err);
    if (!ok) {
        custom_dismiss_runner();
    }
    return ok;
}

void custom_dismiss_runner(void)
{
    lock_take(&queue_lock);
    runner = NO_RUNNER;
    while (queue != NULL) {
        struct custom_run *run = queue;
        queue = run->next;
        custom_fail(&run->reply, "the command was cancelled");
        run->done = true;
        release(run);
    }
    condition_signal(&queue_changed);
    lock_give(&queue_lock);
}

void custom_stop_runner(void)
{
    custom_dismiss_runner();
    guest_join(GUEST_RUNNER);
    guest_join(GUEST_RELIEF);
}

void custom_forget_runner(void)
{
    queue_lock = (struct lock){0};
    queue_changed = (struct condition){0};
    queue = NULL;
    runner = NO_RUNNER;
    is_executing = false;
}

static bool enqueue(struct custom_run *run, struct error *err)
{
    lock_take(&queue_lock);
    size_t waiting = 0;
    struct custom_run **last = &queue;
    for (; *last != NULL; last = &(*last)->next) {
        waiting++;
    }
    bool accepted = waiting < MAX_COMMANDS && runner != NO_RUNNER;
    if (accepted) {
        *last = run;
        condition_signal(&queue_changed);
    }
    lock_give(&queue_lock);
    return accepted ||
           error_set(err, ERROR_BUSY,
                     "the application is not getting through its commands; try again later");
}

struct custom_run *custom_start(const char *name, const json_t *params, struct error *err)
{
    const struct custom_command *command = find(name);
    if (command == NULL) {
        error_set(err, ERROR_UNKNOWN_COMMAND, "this agent has no command '%.100s'", name);
        error_hint(err, "the method 'hello' lists its commands");
        return NULL;
    }
    struct custom_run *run = memory_alloc(sizeof *run);
    if (run == NULL) {
        error_no_memory(err);
        return NULL;
    }
    run->command = command;
    run->owners = 2;
    if (params != NULL) {
        json_append_to(&run->params, params);
    } else {
        buffer_printf(&run->params, "{}");
    }
    bool ok = !run->params.failed || error_no_memory(err);
    if (ok && !guest_is(GUEST_SERVER)) {
        execute(run);
    } else if (!ok || !enqueue(run, err)) {
        run->owners = 1;
        release(run);
        return NULL;
    }
    return run;
}

bool custom_is_done(struct custom_run *run)
{
    return run->done;
}

json_t *custom_finish(struct custom_run *run, struct error *err)
{
    json_t *result = NULL;
    if (!run->done) {
        error_set(err, ERROR_FAILED, "the command was cancelled");
    } else if (run->reply.failed) {
        *err = run->reply.failure;
    } else {
        result = run->reply.result != NULL ? run->reply.result : json_object();
        run->reply.result = NULL;
        error_no_memory(err);
    }
    release(run);
    return result;
}

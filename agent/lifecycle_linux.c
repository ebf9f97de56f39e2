#include "agent/lifecycle.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "agent/commands/call.h"
#include "agent/host/guest.h"
#include "agent/host/memory.h"
#include "agent/host/settings.h"
#include "agent/server/listener.h"
#include "agent/server/server.h"
#include "common/os/system.h"
#include "common/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The process that all our state belongs to. A child of clone() or _Fork() runs no handler. */
static _Atomic pid_t owner;
static uint64_t idle_ms;

static void *allocate_zeroed(size_t count, size_t size)
{
    size_t bytes = 0;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : memory_alloc(bytes);
}

static void adopt_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memory_after_fork();
    guest_forget_all();
    server_forget();
    call_forget_all();
    custom_forget_runner();
    owner = getpid();
}

/* Under the lock. */
static bool start_threads(struct error *warning, struct error *err)
{
    if (server_start(idle_ms, warning, err) && custom_start_runner(err)) {
        return true;
    }
    settings_log("not started: %s", err->message);
    return false;
}

static void stop_threads(void)
{
    server_stop();
    custom_stop_runner();
}

static void after_fork_in_child(void)
{
    bool wanted = settings.children && server_is_listening();
    if (!wanted) {
        owner = 0;
        return;
    }
    int saved_errno = errno;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    adopt_child();
    struct error warning;
    struct error err;
    start_threads(&warning, &err);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void prepare_once(void)
{
    owner = getpid();
    json_set_alloc_funcs(memory_alloc, memory_free);
    /* Left to itself, jansson would open /dev/urandom in the host's descriptor table. */
    json_object_seed((clock_now_ns() ^ (uintptr_t)&lock) | 1);
    uv_replace_allocator(memory_alloc, memory_resize, allocate_zeroed, memory_free);
    guest_prepare();
    allocator_prepare();
    /* After the first malloc(), so that an allocator's own handler unlocks it before ours runs. */
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

void lifecycle_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_once);
    if (owner != getpid()) {
        adopt_child();
    }
}

static bool may_stop_threads(struct error *err)
{
    return !guest_is_current() ||
           error_set(err, ERROR_USAGE, "a command cannot start or stop the agent that runs it");
}

bool lifecycle_start(const char *options, struct error *err)
{
    if (!may_stop_threads(err)) {
        return false;
    }
    pthread_mutex_lock(&lock);
    bool ok = true;
    if (options[0] != '\0' || !server_is_listening() || idle_ms != 0) {
        stop_threads();
        idle_ms = 0;
        ok = settings_apply(options, err);
        struct error warning;
        struct error failure;
        bool started = start_threads(&warning, &failure);
        if (ok && (!started || warning.message[0] != '\0')) {
            *err = started ? warning : failure;
            ok = false;
        }
    }
    pthread_mutex_unlock(&lock);
    return ok;
}

bool lifecycle_stop(struct error *err)
{
    if (!may_stop_threads(err)) {
        return false;
    }
    pthread_mutex_lock(&lock);
    stop_threads();
    pthread_mutex_unlock(&lock);
    return !server_is_listening() ||
           error_set(err, ERROR_FAILED, "the agent's thread cannot be signalled; check ulimit -i");
}

bool lifecycle_register(const char *name, const char *summary, hpcmd_command_fn *run, void *context,
                        struct error *err)
{
    if (guest_is_current()) {
        return error_set(err, ERROR_USAGE, "a command cannot register another");
    }
    pthread_mutex_lock(&lock);
    bool ok = custom_register(name, summary, run, context, err) &&
              (!server_is_listening() || custom_start_runner(err));
    pthread_mutex_unlock(&lock);
    return ok;
}

/* The program's own children inherit the options. A mark in the environment would be something
 * that they could see, so each says it once. */
static void report_bad_option(const struct error *err)
{
    if (settings_log("HPCMD_OPTIONS: %s", err->message)) {
        return;
    }
    struct buffer line = {0};
    buffer_printf(&line, "hpcmd: HPCMD_OPTIONS: ");
    text_append_printable(&line, err->message, strlen(err->message));
    buffer_printf(&line, "%s%s\n", err->hint[0] != '\0' ? "; " : "", err->hint);
    system_write_all(STDERR_FILENO, line.data, line.size);
    buffer_free(&line);
}

__attribute__((constructor)) static void on_load(void)
{
    int saved_errno = errno;
    lifecycle_prepare();
    /* A set-uid program must not create files where its caller says. */
    const char *options = secure_getenv("HPCMD_OPTIONS");
    struct error err;
    if (!lifecycle_start(options != NULL ? options : "", &err) && err.code == ERROR_USAGE) {
        report_bad_option(&err);
    }
    errno = saved_errno;
}

__attribute__((destructor)) static void on_exit_of_host(void)
{
    listener_unlink();
}

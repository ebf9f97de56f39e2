#include "agent/lifecycle.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/allocators/choice.h"
#include "agent/allocators/errand.h"
#include "agent/allocators/exporter.h"
#include "agent/dispatch/call.h"
#include "agent/exit_check/exit_check.h"
#include "agent/runtime/file_call.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/sandbox.h"
#include "agent/runtime/settings.h"
#include "agent/server/listener.h"
#include "agent/server/server.h"
#include "agent/snapshot/child.h"
#include "agent/startup.h"
#include "common/os/stop_world.h"
#include "common/os/system.h"
#include "common/text.h"
#include "common/version.h"

enum {
    /* This is longer than the lock's holder needs, even when a thread of ours stays behind. */
    LOCK_PATIENCE_MS = 45000
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The process that all our state belongs to. A child of clone() or _Fork() runs no handler. */
static _Atomic pid_t owner;
static uint64_t idle_ms;
static atomic_bool is_prepared;
/* Stays true through a pause, so that a second thread that needs one waits for the lock. */
static atomic_bool may_have_threads;
/* The threads have left for a call and are not back. No thread can start after unshare() of the pid
 * namespace, for example, so the next such call and the next child try again. */
static atomic_bool is_suspended;

static void adopt_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memory_after_fork();
    guest_forget_all();
    server_forget();
    call_forget_all();
    custom_forget_runner();
    errand_forget();
    child_forget();
    is_suspended = false;
    owner = getpid();
}

/* The wait has a limit, since the holder may be the thread that a signal handler interrupted. */
static bool take_lock(struct error *err)
{
    uint64_t deadline_ms = clock_wall_ms() + LOCK_PATIENCE_MS;
    struct timespec deadline = {.tv_sec = (time_t)(deadline_ms / 1000)};
    return pthread_mutex_timedlock(&lock, &deadline) == 0 ||
           error_set(err, ERROR_BUSY, "another call is still starting or stopping the agent");
}

static bool has_no_thread(void)
{
    return guest_are_all_gone() && !file_call_is_behind(0);
}

/* Under the lock. */
static bool start_threads(struct error *warning, struct error *err)
{
    warning->message[0] = '\0';
    may_have_threads = sandbox_allows(USE_AGENT) || !has_no_thread();
    if (!sandbox_allows(USE_AGENT)) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "a seccomp filter would kill the process on the agent's system calls");
    }
    allocator_start();
    if (!server_is_listening() && !server_start(idle_ms, warning, err)) {
        custom_stop_runner();
        errand_stop();
        settings_log("not started: %s", err->message);
        return false;
    }
    is_suspended = false;
    struct error failure;
    if (!custom_start_runner(&failure)) {
        *warning = failure;
        settings_log("the application's commands cannot run: %s", failure.message);
    }
    return true;
}

/* Fails unless the server's thread has ended. The others may stay behind. */
static bool stop_threads(struct error *err)
{
    server_stop();
    custom_stop_runner();
    errand_stop();
    if (server_is_listening()) {
        return error_set(err, ERROR_FAILED,
                         "the agent's thread cannot be signalled; check ulimit -i");
    }
    return guest_tid(GUEST_SERVER) == 0 || startup_fail_left_behind(err);
}

static void after_fork_in_child(void)
{
    bool wanted = settings.children && may_have_threads && (server_is_listening() || is_suspended);
    if (!wanted) {
        may_have_threads = false;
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
    startup_prepare_libraries();
    guest_prepare(allocator_await_malloc);
    allocator_prepare();
    /* After the first malloc(), so that an allocator's own handler unlocks it before ours runs. */
    pthread_atfork(NULL, NULL, after_fork_in_child);
    is_prepared = true;
}

void lifecycle_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_once);
    /* Several threads of a child may make its first call at once. */
    static _Atomic pid_t adopter;
    for (pid_t self = getpid(); owner != self;) {
        if (atomic_exchange(&adopter, self) == self) {
            poll(NULL, 0, 1);
            continue;
        }
        if (owner != self) {
            adopt_child();
        }
        adopter = 0;
    }
}

static bool may_stop_threads(struct error *err)
{
    return !guest_is_current() ||
           error_set(err, ERROR_USAGE, "a command cannot start or stop the agent that runs it");
}

bool lifecycle_start(const char *options, struct error *err)
{
    if (!may_stop_threads(err) || !take_lock(err)) {
        return false;
    }
    bool needs_restart = options[0] != '\0' || !server_is_listening() || idle_ms != 0;
    bool ok = !needs_restart || stop_threads(err);
    if (needs_restart && ok) {
        idle_ms = 0;
        ok = startup_with_options(options, start_threads, err);
    }
    pthread_mutex_unlock(&lock);
    return ok;
}

bool lifecycle_stop(struct error *err)
{
    if (!may_stop_threads(err) || !take_lock(err)) {
        return false;
    }
    is_suspended = false;
    bool ok = stop_threads(err) && (has_no_thread() || startup_fail_left_behind(err));
    pthread_mutex_unlock(&lock);
    return ok;
}

bool lifecycle_register(const char *name, const char *summary, hpcmd_command_fn *run, void *context,
                        struct error *err)
{
    if (guest_is_current()) {
        return error_set(err, ERROR_USAGE, "a command cannot register another");
    }
    if (!take_lock(err)) {
        return false;
    }
    bool ok = custom_register(name, summary, run, context, err) &&
              (!server_is_listening() || custom_start_runner(err));
    pthread_mutex_unlock(&lock);
    return ok;
}

bool lifecycle_is_own_process(void)
{
    int saved_errno = errno;
    bool is_here = owner != 0 && owner == getpid() && !guest_is_elsewhere();
    errno = saved_errno;
    return is_here;
}

void lifecycle_pause(struct pause *pause)
{
    /* No system call where no agent runs: the host may have a filter that allows next to none. */
    *pause = (struct pause){0};
    if (!may_have_threads) {
        return;
    }
    pause->in_other_process = !lifecycle_is_own_process();
    if (pause->in_other_process) {
        return;
    }
    if (guest_is_current()) {
        /* An application's command runs on a thread of ours, so the agent cannot leave for it. */
        pause->has_company = guest_is(GUEST_RUNNER) || guest_is(GUEST_RELIEF);
        pause->has_libc_company = pause->has_company;
        return;
    }
    struct error ignored;
    pause->caller = caller_enter();
    pause->locked = take_lock(&ignored);
    if (pause->locked) {
        pause->was_listening = server_is_listening() || is_suspended;
        is_suspended = pause->was_listening;
        stop_threads(&ignored);
    }
    pause->has_company = !pause->locked || !has_no_thread();
    pause->has_libc_company = !pause->locked || !guest_are_all_gone();
    if (pause->has_company) {
        settings_log("a thread of the agent's is held up, and stays through a call of the process");
    }
    errno = pause->caller.saved_errno;
    if (!pause->locked) {
        caller_leave(pause->caller);
    }
}

void lifecycle_resume(const struct pause *pause)
{
    int saved_errno = errno;
    struct error warning;
    struct error err;
    if (pause->was_listening) {
        start_threads(&warning, &err);
    }
    if (pause->locked) {
        pthread_mutex_unlock(&lock);
        caller_leave(pause->caller);
    }
    errno = saved_errno;
}

static unsigned judged_calls_of(const struct attach_request *request)
{
    if (request->size > offsetof(struct attach_request, judged_calls)) {
        return request->judged_calls;
    }
    /* These are the uses that version 0.2.0 knows. */
    return USE_AGENT | USE_LOADING | USE_MINCORE | USE_PTRACE | USE_OLD_CALLS | USE_FILES;
}

static void take_verdict(const struct attach_request *request)
{
    if (request->deadly_calls < 0) {
        sandbox_probe();
    } else if (request->size > offsetof(struct attach_request, exact_deadly_calls)) {
        sandbox_assume((unsigned)request->exact_deadly_calls, request->judged_calls);
    } else {
        sandbox_assume((unsigned)request->deadly_calls,
                       judged_calls_of(request) | USES_ONCE_OF_AGENT);
    }
}

static bool start_attached(const struct attach_request *request, struct error *err)
{
    /* The borrowed thread may be the one that holds the lock. */
    if (pthread_mutex_trylock(&lock) != 0) {
        return error_set(err, ERROR_BUSY, "it is being started or stopped; try again");
    }
    bool ok = server_is_listening();
    if (!ok) {
        struct error warning;
        take_verdict(request);
        idle_ms = request->idle_ms;
        ok = start_threads(&warning, err);
    }
    pthread_mutex_unlock(&lock);
    return ok;
}

int hpcmd_attach(struct attach_request *request)
{
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    /* Finding the allocators may already need a pipe, which the filter may forbid. */
    if (!is_prepared) {
        take_verdict(request);
    }
    lifecycle_prepare();
    struct error err;
    bool ok = start_attached(request, &err);
    if (!ok) {
        startup_refuse_attach(request, &err);
    }
    pthread_setcancelstate(cancel_state, NULL);
    return ok ? 0 : -1;
}

/* A debugger opens each library by the name that the loader lists. Ours would lead it to one of
 * its own descriptors, on which it may wait for ever, so the name is replaced. */
static bool was_loaded_by_attach(void)
{
    Dl_info info;
    if (dladdr(&lock, &info) == 0 || !text_starts_with(info.dli_fname, ATTACH_PATH_PREFIX)) {
        return false;
    }
    struct stat library;
    if (stat(info.dli_fname, &library) == 0) {
        stop_world_discount_write((pid_t)syscall(SYS_gettid), (uint64_t)library.st_size);
    }
    _Static_assert(sizeof HPCMD_SONAME <= sizeof ATTACH_PATH_PREFIX, "the name must fit");
    memcpy((char *)info.dli_fname, HPCMD_SONAME, sizeof HPCMD_SONAME);
    return true;
}

__attribute__((constructor)) static void on_load(void)
{
    if (was_loaded_by_attach()) {
        return;
    }
    int saved_errno = errno;
    sandbox_probe();
    lifecycle_prepare();
    exporter_note_first_modules();
    /* A set-uid program must not create files where its caller says. */
    const char *options = secure_getenv("HPCMD_OPTIONS");
    struct error err;
    if (exit_check_start(lifecycle_prepare)) {
        settings_apply("profile=0", &err);
    }
    if (!lifecycle_start(options != NULL ? options : "", &err) && err.code == ERROR_USAGE) {
        startup_report_bad_option(&err);
    }
    errno = saved_errno;
}

__attribute__((destructor)) static void on_exit_of_host(void)
{
    listener_unlink();
}

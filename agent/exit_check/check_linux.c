/* The best moment is the last, when the destructors have freed or lost what they will. But other
 * threads run on during a check, and would have time to crash on what has been destroyed. So a
 * process with threads is checked before its exit handlers, and again after them only if those have
 * ended the threads. The later report replaces the earlier.
 */
#include "agent/exit_check/check.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/dispatch/call.h"
#include "agent/dispatch/handler.h"
#include "agent/exit_check/notes.h"
#include "agent/exit_check/report.h"
#include "agent/runtime/caller.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/sandbox.h"
#include "agent/track/sampler.h"
#include "agent/track/side_stack.h"
#include "common/os/proc.h"
#include "common/os/system.h"

enum {
    STACK_BYTES = 512 * 1024,
    WATCHDOG_S = 60,
    STAT_THREADS_FIELD = 20
};

enum moment {
    BEFORE_HANDLERS,
    AFTER_HANDLERS,
    WITHOUT_HANDLERS
};

static void (*adopt_process)(void);
/* A lock, which guards the variables below it. */
static atomic_bool is_checking;
static struct ending ending;
static enum moment moment;
static bool was_checked_early;
static bool is_over;
static int exit_status;

void check_prepare(struct range exit_code, void (*adopt)(void))
{
    ending.exit_code = exit_code;
    adopt_process = adopt;
}

void check_after_fork(void)
{
    is_checking = was_checked_early = is_over = false;
    exit_status = 0;
}

static bool has_other_threads(void)
{
    struct buffer text = {0};
    long count = proc_read(&text, PROC_SELF "/stat")
                     ? strtol(proc_stat_field(text.data, STAT_THREADS_FIELD), NULL, 10)
                     : 0;
    buffer_free(&text);
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        count -= guest_tid(role) != 0 ? 1 : 0;
    }
    return count > 1;
}

static bool is_due(void)
{
    if (moment == BEFORE_HANDLERS) {
        return !was_checked_early && has_other_threads();
    }
    return !was_checked_early || !has_other_threads();
}

static bool run_in_snapshot(struct image *image, const json_t *params, json_t *result,
                            struct error *err)
{
    (void)params;
    return report_send(image, &ending, result, err);
}

static void give_up(int signal)
{
    (void)signal;
    _exit(exit_status);
}

/* _exit() may be called where nothing else may: in a signal handler, or in the child of a process
 * with threads. A lock that the snapshot needs may then be held for ever. The process is as good as
 * gone, so we may take its alarm. */
static void set_watchdog(unsigned seconds)
{
    if (moment != WITHOUT_HANDLERS || sandbox_kills(USE_ALARMS)) {
        return;
    }
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    alarm(seconds);
    /* Ignoring it drops an alarm of the program's that is pending. */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    if (seconds > 0) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up}, NULL);
    }
    pthread_sigmask(seconds > 0 ? SIG_UNBLOCK : SIG_BLOCK, &timer, NULL);
}

static void take_snapshot(void)
{
    static const struct handler handler = {.run_in_snapshot = run_in_snapshot, .walks_heap = true};
    struct call call;
    struct error err;
    call_start_unlisted(&call, "leaks", &handler);
    set_watchdog(0);
    for (enum call_event event = call_step(&call); event != CALL_DONE; event = call_step(&call)) {
        /* A child that another thread has just forked may keep the pipe open. */
        if (call.result != NULL || call.failed) {
            break;
        }
        call_tick(&call);
        if (event == CALL_WAITING) {
            channel_await(call_fd(&call), CALL_TICK_MS);
        }
    }
    json_t *result = call_finish_at_once(&call, &err);
    if (result == NULL) {
        notes_send(NOTE_FAILURE, 0, err.message);
    }
    json_decref(result);
}

static void check_on_side_stack(void *context)
{
    (void)context;
    if (!is_due()) {
        return;
    }
    was_checked_early = moment == BEFORE_HANDLERS;
    ending.tid = (pid_t)cpu_raw_syscall(SYS_gettid, (const long[6]){0});
    ending.ticket = clock_now_ns() ^ (uint64_t)ending.tid << 40;
    /* A daemon may outlive hpcmd, and then pays nothing. */
    if (notes_send(NOTE_EXIT, ending.ticket, "")) {
        take_snapshot();
    }
}

/* The caller may be a signal handler on a small stack. */
static void check_alone(void)
{
    if (sampler_thread.is_inside || guest_is_current()) {
        notes_send(NOTE_FAILURE, 0, "it ended from within the agent's own code");
        return;
    }
    set_watchdog(WATCHDOG_S);
    adopt_process();
    char *stack = memory_alloc_stack(STACK_BYTES);
    if (stack == NULL) {
        notes_send(NOTE_FAILURE, 0, "it had no memory left for the check");
        return;
    }
    getcontext(&ending.context);
    side_stack_call(NULL, check_on_side_stack, stack + STACK_BYTES);
    memory_free_stack(stack);
}

static int check(enum moment now, int status)
{
    struct caller caller = caller_enter();
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* A second thread that ends the process would take the first one's snapshot with it. */
    bool has_waited = false;
    while (atomic_exchange(&is_checking, true)) {
        has_waited = true;
        channel_await(-1, CALL_TICK_MS);
    }
    /* But for the check, the first would have ended the process by now. */
    status = has_waited && exit_status != 0 ? exit_status : status;
    if (!is_over) {
        moment = now;
        exit_status = status;
        check_alone();
        is_over = now != BEFORE_HANDLERS;
    }
    is_checking = false;
    /* A signal that came meanwhile would not have found the process any more. */
    if (now != WITHOUT_HANDLERS) {
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    caller_leave(caller);
    return status;
}

int check_before_handlers(int status)
{
    return check(BEFORE_HANDLERS, status);
}

void check_after_handlers(void)
{
    check(AFTER_HANDLERS, 0);
}

int check_without_handlers(int status)
{
    return check(WITHOUT_HANDLERS, status);
}

/* One errand runs at a time. The caller posts it, and waits for the thread to mark it done. A
 * caller that gives up marks it abandoned instead. Both use a compare-and-swap, so exactly one of
 * them frees the context: the caller if the errand is done, and the thread if it was abandoned.
 */
#include "agent/allocators/errand.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runtime/guest.h"
#include "agent/runtime/keepalive.h"
#include "agent/runtime/lock.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/patience.h"
#include "agent/runtime/sandbox.h"
#include "common/os/cpu.h"
#include "common/os/proc.h"
#include "common/os/system.h"

enum {
    PATIENCE_MS = 2000,
    WORKING_FACTOR = 5, /* a thread that does not sleep gets this many times as long */
    POLL_MS = 50,
    STAT_STATE_FIELD = 3
};

enum errand_state {
    ERRAND_IDLE,
    ERRAND_POSTED,
    ERRAND_DONE,
    ERRAND_ABANDONED
};

static struct errand {
    struct lock gate; /* for whoever posts, starts or stops */
    sem_t wake;
    _Atomic uint32_t state;
    atomic_bool is_dismissed; /* until the thread has been joined */
    atomic_bool has_progressed;
    bool is_stuck; /* while it is abandoned: it was given all its time */
    _Atomic pid_t process;
    _Atomic pid_t proc_tid;
    errand_fn *work;
    void (*discard)(void *context);
    void *context;
    bool ok;
    struct error failure;
} errand;

static _Atomic uint64_t cost_ns;

/* /proc may be that of an outer pid namespace. */
static pid_t own_tid_in_proc(void)
{
    struct buffer stat = {0};
    pid_t tid = proc_read(&stat, PROC_SELF "/status") ? (pid_t)proc_number(stat.data, "Pid") : 0;
    buffer_free(&stat);
    return tid;
}

static void finish(void)
{
    uint32_t expected = ERRAND_POSTED;
    if (atomic_compare_exchange_strong(&errand.state, &expected, ERRAND_DONE)) {
        cpu_raw_syscall(SYS_futex, (const long[6]){(long)&errand.state, FUTEX_WAKE_PRIVATE, 1});
        return;
    }
    if (errand.discard != NULL) {
        errand.discard(errand.context);
    }
    memory_free(errand.context);
    errand.state = ERRAND_IDLE;
}

static void serve(void)
{
    /* Without a descriptor table of its own, this thread must open nothing. */
    struct error refusal;
    bool has_own_descriptors = guest_leave_descriptors(&refusal);
    if (has_own_descriptors) {
        guest_leave_real_time();
        errand.proc_tid = own_tid_in_proc();
    }
    do {
        while (sem_wait(&errand.wake) != 0) {
        }
        if (errand.state == ERRAND_POSTED || errand.state == ERRAND_ABANDONED) {
            errand.failure = refusal;
            uint64_t start_ns = clock_thread_ns();
            errand.ok = has_own_descriptors && errand.work(errand.context, &errand.failure);
            cost_ns += clock_thread_ns() - start_ns;
            finish();
        }
    } while (!errand.is_dismissed);
}

static bool fail_busy(struct error *err)
{
    error_set(err, ERROR_BUSY, "a call into an allocator of the process has not come back");
    return error_hint(err, "try again; if it stays so, a thread keeps a lock of that allocator, "
                           "and the command threads shows which");
}

static bool start(struct error *err)
{
    if (guest_tid(GUEST_ERRANDS) != 0 && !errand.is_dismissed) {
        return true;
    }
    if (!guest_await_end(GUEST_ERRANDS, 0)) {
        return fail_busy(err);
    }
    /* The previous thread may have ended before it got to this errand. */
    if (errand.state == ERRAND_ABANDONED) {
        finish();
    }
    sem_init(&errand.wake, 0, 0);
    errand.is_dismissed = false;
    errand.process = getpid();
    return guest_start(GUEST_ERRANDS, serve, err);
}

static bool is_working(void)
{
    struct buffer stat = {0};
    bool is_awake = proc_read(&stat, "/proc/self/task/%d/stat", errand.proc_tid) &&
                    *proc_stat_field(stat.data, STAT_STATE_FIELD) != 'S';
    buffer_free(&stat);
    return is_awake;
}

/* Returns whether its time has run out. */
static bool await(void)
{
    for (unsigned spent_ms = 0; spent_ms < PATIENCE_MS;) {
        struct timespec period = {.tv_nsec = POLL_MS * NS_PER_MS};
        cpu_raw_syscall(SYS_futex, (const long[6]){(long)&errand.state, FUTEX_WAIT_PRIVATE,
                                                   ERRAND_POSTED, (long)&period});
        if (errand.state != ERRAND_POSTED || keepalive_must_leave()) {
            return false;
        }
        spent_ms += is_working() ? POLL_MS / WORKING_FACTOR : POLL_MS;
        spent_ms = atomic_exchange(&errand.has_progressed, false) ? 0 : spent_ms;
    }
    return true;
}

static bool post(errand_fn *work, void (*discard)(void *context), void *context, size_t size,
                 struct error *err)
{
    if (errand.state != ERRAND_IDLE) {
        return fail_busy(err);
    }
    errand.context = memory_alloc(size);
    if (errand.context == NULL) {
        return error_no_memory(err);
    }
    memcpy(errand.context, context, size);
    errand.work = work;
    errand.discard = discard;
    errand.state = ERRAND_POSTED;
    sem_post(&errand.wake);
    errand.is_stuck = await();
    uint32_t expected = ERRAND_POSTED;
    if (atomic_compare_exchange_strong(&errand.state, &expected, ERRAND_ABANDONED)) {
        return errand.is_stuck ? fail_busy(err)
                               : error_set(err, ERROR_FAILED, "the agent's thread had to leave");
    }
    memcpy(context, errand.context, size);
    memory_free(errand.context);
    errand.state = ERRAND_IDLE;
    if (!errand.ok) {
        *err = errand.failure;
    }
    return errand.ok;
}

bool errand_run(errand_fn *work, void (*discard)(void *context), void *context, size_t size,
                struct error *err)
{
    if (guest_is(GUEST_ERRANDS)) {
        return work(context, err);
    }
    if (errand.process != 0 && errand.process != getpid()) {
        return error_set(err, ERROR_UNSUPPORTED, "a snapshot cannot call into an allocator");
    }
    lock_take(&errand.gate);
    bool ok = false;
    if (guest_tid(GUEST_SERVER) != 0) {
        ok = start(err) && post(work, discard, context, size, err);
    } else if (errand.state != ERRAND_IDLE ||
               (guest_tid(GUEST_ERRANDS) != 0 && !errand.is_dismissed)) {
        ok = post(work, discard, context, size, err);
    } else {
        /* The application asks on a thread of its own, and has not asked for ours. */
        lock_give(&errand.gate);
        return work(context, err);
    }
    lock_give(&errand.gate);
    return ok;
}

bool errand_progress(struct error *err)
{
    errand.has_progressed = true;
    return errand.state != ERRAND_ABANDONED ||
           error_set(err, ERROR_FAILED, "the command was cancelled");
}

uint64_t errand_cost_ns(void)
{
    return cost_ns;
}

static bool follow_capabilities(void *context, struct error *err)
{
    (void)context;
    (void)err;
    sandbox_follow_capabilities();
    return true;
}

void errand_follow_capabilities(void)
{
    static bool is_pending;
    struct error next_time;
    is_pending = sandbox_follow_capabilities() || is_pending;
    if (is_pending && guest_tid(GUEST_ERRANDS) != 0) {
        is_pending = !errand_run(follow_capabilities, NULL, &(char){0}, 1, &next_time);
    }
}

/* A long errand of the application's own may keep the gate. */
static bool await_gate(void)
{
    struct patience patience = patience_of_ms(PATIENCE_MS);
    while (!lock_try(&errand.gate)) {
        if (!patience_nap(&patience)) {
            return false;
        }
    }
    return true;
}

void errand_start(void)
{
    /* The first errand tries again, and tells why it cannot. */
    struct error later;
    if (await_gate()) {
        start(&later);
        lock_give(&errand.gate);
    }
}

/* False if it had been told already. */
static bool tell_to_end(void)
{
    if (guest_tid(GUEST_ERRANDS) == 0 || atomic_exchange(&errand.is_dismissed, true)) {
        return false;
    }
    sem_post(&errand.wake);
    return true;
}

/* The allocators' destructors run as the thread ends, and they take locks too. */
static void dismiss(bool joins)
{
    if (!await_gate()) {
        tell_to_end();
        return;
    }
    bool is_stuck = errand.state == ERRAND_ABANDONED && errand.is_stuck;
    if (guest_await_end(GUEST_ERRANDS, tell_to_end() && !is_stuck ? PATIENCE_MS : 0) && joins) {
        guest_join(GUEST_ERRANDS);
    }
    lock_give(&errand.gate);
}

void errand_dismiss(void)
{
    dismiss(false);
}

void errand_stop(void)
{
    dismiss(true);
}

void errand_forget(void)
{
    memset(&errand, 0, sizeof errand);
}

/* Two threads take part. The worker suspends the host's threads, takes and releases each heap's
 * lock in turn to prove that no suspended thread holds it, locks all heaps, and runs the work. The
 * caller is not suspended, and acts as its watchdog: when a phase passes its deadline, the caller
 * resumes the host. A worker that was still suspending or probing then backs off and starts over.
 * Each change of phase is a compare-and-swap, so the two agree on which of them came first.
 */
#include "agent/process/stop_world_win32.h"

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>

#include "agent/process/suspension_win32.h"
#include "agent/runtime/guard_win32.h"
#include "agent/runtime/lock.h"
#include "common/array.h"
#include "common/os/mitigations_win32.h"
#include "common/os/system.h"
#include "common/os/text_win32.h"
#include "common/units.h"

enum {
    MAX_HEAPS = 4096,
    HEAP_HEADER_BYTES = 2048,
    STACK_BYTES = 1024 * 1024,
    SCRUBBED_BYTES = 96 * 1024,
    TICK_MS = 10,
    PROBE_MS = 20,      /* for locks that should all be free */
    SUSPEND_MS = 2000,  /* for the threads to stop, and for the work to notice its limit */
    PATIENCE_MS = 5000, /* for a lock */
    RETRIES_MS = 20000,
    MAX_DOUBLINGS = 3,
    MAX_UNSETTLED_RETRIES = 32,
    END_MS = 200
};

enum phase {
    PHASE_RUNNING, /* the host runs */
    PHASE_SUSPENDING,
    PHASE_PROBING,
    PHASE_WORKING,
    PHASE_ABANDONED, /* the caller has gone, and its work must not be touched */
};

/* Static, since a worker that waits for a lock can outlast its caller. */
static struct {
    stop_world_work *work;
    void *context;
    uint64_t limit_ms;
    DWORD caller;
    const CONTEXT *caller_registers;
    HANDLE thread;
    _Atomic DWORD worker;
    HANDLE done;
    _Atomic enum phase phase;
    _Atomic uint64_t stopped_ns; /* when the host was suspended, or 0 */
    _Atomic uint64_t paused_ns;
    _Atomic uint64_t deadline_ns; /* of the phase */
    _Atomic unsigned retries;
    unsigned failures; /* of all jobs so far */
    bool is_settled;
    bool ok;
    struct error failure;
    HANDLE heaps[MAX_HEAPS];
    size_t heap_count;
    size_t locked_count;
    struct left_out_heaps left_out;
} job;

static struct lock turn;
/* Between the caller and the worker: a release ends before its handles are closed or used anew. */
static struct lock releasing;

static bool move(enum phase from, enum phase to)
{
    return atomic_compare_exchange_strong(&job.phase, &from, to);
}

static void release_host(void)
{
    suspension_release();
    uint64_t since_ns = atomic_exchange(&job.stopped_ns, 0);
    job.paused_ns += since_ns != 0 ? clock_now_ns() - since_ns : 0;
}

/* The limit grows with the retries, since on a busy machine the worker may only be waiting for a
 * CPU. */
static void set_probe_deadline(void)
{
    job.deadline_ns = clock_after_ms((uint64_t)PROBE_MS << min_u64(job.retries / 2, MAX_DOUBLINGS));
}

/* HeapLock() cannot time out. So the heaps are first locked one at a time: while we wait for a
 * suspended holder, we hold nothing that it may need to finish. */
static bool probe_heaps(struct error *err)
{
    size_t found = GetProcessHeaps(MAX_HEAPS, job.heaps);
    if (found > MAX_HEAPS) {
        return error_set(err, ERROR_UNSUPPORTED, "the process has more than %d heaps", MAX_HEAPS);
    }
    job.heap_count = 0;
    job.left_out = (struct left_out_heaps){0};
    for (size_t i = 0; i < found && job.phase == PHASE_PROBING; i++) {
        set_probe_deadline();
        enum heap_kind kind = heap_kind_of(job.heaps[i]);
        if (kind != HEAP_KIND_LOCKABLE) {
            job.left_out.of_kind[kind]++;
        } else if (HeapLock(job.heaps[i])) {
            HeapUnlock(job.heaps[i]);
            job.heaps[job.heap_count++] = job.heaps[i];
        } else {
            job.left_out.of_kind[HEAP_KIND_UNKNOWN]++;
        }
    }
    return true;
}

/* Succeeds without a result if the caller had to let the host go on. */
static bool probe_and_work(void *has_worked, struct error *err)
{
    if (!probe_heaps(err)) {
        return false;
    }
    job.deadline_ns = clock_after_ms(job.limit_ms);
    if (!move(PHASE_PROBING, PHASE_WORKING)) {
        return true;
    }
    /* Against threads that start from now on, as the system's thread pool may have them do. */
    for (; job.locked_count < job.heap_count; job.locked_count++) {
        HeapLock(job.heaps[job.locked_count]);
    }
    *(bool *)has_worked = true;
    bool ok = job.work(job.context, err);
    /* What was read after the caller had let the host go on may be torn. */
    if (job.stopped_ns == 0) {
        stop_world_check();
    }
    return ok;
}

/* A fault inside a heap's function leaves its lock taken once more, and only the lock itself, which
 * is in the heap's header, tells. */
static void unlock_after_fault(HANDLE heap)
{
    for (size_t offset = 0; offset < HEAP_HEADER_BYTES; offset += sizeof(void *)) {
        CRITICAL_SECTION *section = (CRITICAL_SECTION *)((char *)heap + offset);
        if ((uintptr_t)section->OwningThread == job.worker && section->RecursionCount == 1) {
            LeaveCriticalSection(section);
            return;
        }
    }
}

static void unlock_heaps(void)
{
    while (job.locked_count > 0) {
        HANDLE heap = job.heaps[--job.locked_count];
        HeapUnlock(heap);
        if (!job.ok && job.failure.code == ERROR_CORRUPT_HEAP) {
            unlock_after_fault(heap);
        }
    }
}

/* Returns the heap to lock before the threads are suspended, or NULL until an attempt has failed.
 * Each failure switches between the two heaps that serve malloc() and are never destroyed. Locking
 * both at once could deadlock. */
static HANDLE choose_gate(void)
{
    if (job.failures == 0) {
        return NULL;
    }
    HANDLE gate =
        job.failures % 2 != 0 ? GetProcessHeap() : peek_pointer((uint64_t)_get_heap_handle());
    return heap_kind_of(gate) == HEAP_KIND_LOCKABLE ? gate : NULL;
}

/* True if the heaps may be probed. If not, the host has been let go, since the caller no longer
 * watches and even giving up a lock can wait for a suspended thread. */
static bool suspend_host(void)
{
    enum suspension outcome = suspension_begin(job.caller, &job.stopped_ns);
    job.is_settled = outcome == SUSPENSION_SETTLED;
    job.ok = outcome != SUSPENSION_TOO_MANY ||
             error_set(&job.failure, ERROR_UNSUPPORTED, "the process has more than %d threads",
                       SUSPENSION_MAX_THREADS);
    /* A probe that has to wait lets the host go on, which may then destroy that heap. But a thread
     * may also stay in ntdll for good, and hold nothing. */
    bool may_probe = job.is_settled || (job.ok && job.retries >= MAX_UNSETTLED_RETRIES);
    set_probe_deadline();
    if (may_probe && move(PHASE_SUSPENDING, PHASE_PROBING)) {
        return true;
    }
    release_host();
    move(PHASE_SUSPENDING, PHASE_RUNNING);
    return false;
}

/* False if it is to be tried again. */
static bool attempt(void)
{
    HANDLE gate = choose_gate();
    if (!suspension_lock(gate)) {
        return job.phase == PHASE_ABANDONED;
    }
    job.deadline_ns = clock_after_ms(SUSPEND_MS);
    if (!move(PHASE_RUNNING, PHASE_SUSPENDING)) {
        suspension_unlock(gate);
        return true;
    }
    bool may_probe = suspend_host();
    suspension_unlock(gate);
    bool has_worked = false;
    if (may_probe) {
        job.ok = guard_run(probe_and_work, &has_worked, &job.failure);
    }
    unlock_heaps();
    lock_take(&releasing);
    release_host();
    suspension_end();
    lock_give(&releasing);
    job.failures += has_worked ? 0 : 1;
    return has_worked || !job.ok;
}

/* The stack may outlive the thread, and the next search for leaks would take it for a root. */
__attribute__((noinline)) static void scrub_stack(void)
{
    char used[SCRUBBED_BYTES];
    memset(used, 0, sizeof used);
    __asm__ volatile("" : : "r"(used) : "memory");
}

static DWORD WINAPI worker_main(void *unused)
{
    (void)unused;
    job.worker = GetCurrentThreadId();
    /* The C runtime allocates a thread's state at its first use, which must not be in the pause. */
    errno = 0;
    job.ok = guard_open(&job.failure);
    bool is_guarded = job.ok;
    for (; is_guarded && !attempt(); job.retries++) {
        Sleep((DWORD)TICK_MS << min_u64(job.retries, MAX_DOUBLINGS));
    }
    scrub_stack();
    job.worker = 0;
    SetEvent(job.done);
    if (is_guarded) {
        guard_close();
    }
    return 0;
}

static void release_if_overdue(void)
{
    lock_take(&releasing);
    enum phase phase = job.phase;
    uint64_t now_ns = clock_now_ns();
    if (phase == PHASE_WORKING) {
        if (now_ns > job.deadline_ns + SUSPEND_MS * NS_PER_MS) {
            release_host();
        }
    } else if (phase != PHASE_RUNNING && now_ns > job.deadline_ns && move(phase, PHASE_RUNNING)) {
        release_host();
    }
    lock_give(&releasing);
}

/* False if the worker was left to wait on its own. */
static bool watch_worker(void)
{
    uint64_t patience_ns = clock_after_ms(PATIENCE_MS);
    uint64_t last_ns = clock_after_ms(RETRIES_MS);
    for (unsigned retries = 0; WaitForSingleObject(job.done, TICK_MS) == WAIT_TIMEOUT;) {
        release_if_overdue();
        if (retries != job.retries) {
            retries = job.retries;
            patience_ns = min_u64(clock_after_ms(PATIENCE_MS), last_ns);
        }
        if (clock_now_ns() > patience_ns && move(PHASE_RUNNING, PHASE_ABANDONED)) {
            return false;
        }
    }
    return true;
}

static bool fail_blocked(struct error *err)
{
    error_set(err, ERROR_BUSY, "a thread of the process keeps a heap or the loader locked");
    return error_hint(err, "try again in a moment");
}

static bool forget_worker(DWORD timeout_ms)
{
    if (job.thread != NULL && WaitForSingleObject(job.thread, timeout_ms) == WAIT_OBJECT_0) {
        CloseHandle(job.thread);
        CloseHandle(job.done);
        job.thread = NULL;
    }
    return job.thread == NULL;
}

static bool start_worker(struct error *err)
{
    job.phase = PHASE_RUNNING;
    job.retries = 0;
    job.done = CreateEventW(NULL, TRUE, FALSE, NULL);
    job.thread = job.done != NULL ? CreateThread(NULL, STACK_BYTES, worker_main, NULL,
                                                 STACK_SIZE_PARAM_IS_A_RESERVATION, NULL)
                                  : NULL;
    if (job.thread == NULL) {
        error_windows(err, ERROR_FAILED, "cannot start a thread to read the heap");
    }
    if (job.thread == NULL && job.done != NULL) {
        CloseHandle(job.done);
    }
    return job.thread != NULL;
}

static bool take_turn(stop_world_work *work, void *context, uint64_t limit_ms, struct error *err)
{
    /* An earlier worker that has done its work is only slow to end, so it gets more time. */
    if (!forget_worker(job.phase == PHASE_ABANDONED ? END_MS : PATIENCE_MS)) {
        return fail_blocked(err);
    }
    CONTEXT registers;
    RtlCaptureContext(&registers);
    job.work = work;
    job.context = context;
    job.limit_ms = limit_ms;
    job.caller = GetCurrentThreadId();
    job.caller_registers = &registers;
    bool ok = start_worker(err) && (watch_worker() || fail_blocked(err));
    job.caller_registers = NULL;
    if (ok && !job.ok) {
        *err = job.failure;
        ok = false;
    }
    forget_worker(END_MS);
    return ok;
}

bool stop_world_is_worker(void)
{
    return job.worker == GetCurrentThreadId();
}

bool stop_world_run(stop_world_work *work, void *context, uint64_t limit_ms, double *pause_ms,
                    struct error *err)
{
    if (stop_world_is_worker()) {
        return work(context, err);
    }
    if (nt_holds_loader_lock()) {
        return error_set(err, ERROR_USAGE, "the heap cannot be read under the loader's lock");
    }
    if (!mitigations_allow(GetCurrentProcess(), ACT_READ, err)) {
        return false;
    }
    lock_take(&turn);
    job.paused_ns = 0;
    bool ok = take_turn(work, context, limit_ms, err);
    if (pause_ms != NULL) {
        uint64_t us = job.paused_ns / 1000;
        *pause_ms += (double)us / 1000;
    }
    lock_give(&turn);
    return ok;
}

void stop_world_check(void)
{
    if (clock_now_ns() > job.deadline_ns) {
        struct error cause;
        error_set(&cause, ERROR_TIMEOUT, "the process was let go after a pause of %s",
                  units_time((double)job.limit_ms).text);
        error_hint(&cause, "the commands that have --force allow a longer one with it");
        guard_give_up(&cause);
    }
}

HANDLE stop_world_heap(size_t index)
{
    return index < job.heap_count ? job.heaps[index] : NULL;
}

struct left_out_heaps stop_world_left_out(void)
{
    return job.left_out;
}

bool stop_world_check_settled(struct error *err)
{
    if (!job.is_settled) {
        error_set(err, ERROR_BUSY,
                  "a thread of the process may be in the middle of changing a heap");
        return error_hint(err, "try again in a moment");
    }
    return true;
}

const CONTEXT *stop_world_caller(DWORD tid)
{
    return tid == job.caller ? job.caller_registers : NULL;
}

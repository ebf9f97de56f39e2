/* The stopping phase has one budget, whatever the number of threads. Sleeping threads come first,
 * since they lose the least by it, but only for a part of the budget: it is the running ones that
 * would change the heap under the copy. A thread that is not stopped keeps what /proc shows of it.
 */
#include "common/os/stop_world.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/proc.h"
#include "common/os/seccomp.h"
#include "common/os/system.h"
#include "common/os/tracee_watch.h"

enum {
    BUDGET_MS = 200,
    SLEEPERS_BUDGET_MS = 150,
    /* A thread needs a processor in order to stop, and a loaded machine is slow to give it one. */
    RUNNABLE_BUDGET_MS = 400,
    /* Fewer threads than this are all reached, even if we are kept off the processor meanwhile. */
    ALWAYS_REACHED = 128,
    UNINTERRUPTIBLE_MS = 3,
    LATE_STOP_MS = 100,
    TURN_MS = 20,
    MAX_WATCH_MS = 1000,
    MAX_ROUNDS = 8,
    LOOKS = 8,
    LOOK_INTERVAL_NS = 50000
};

struct hold {
    struct host_threads *threads;
    bool may_trace;
    int patient_looks; /* for which a running thread is given time to reach a wait */
    uint64_t sleepers_deadline_ns;
    uint64_t deadline_ns;
    uint64_t runnable_deadline_ns;
};

static pid_t discounted_tid;
static uint64_t discounted_bytes;

void stop_world_discount_write(pid_t tid, uint64_t bytes)
{
    discounted_tid = tid;
    discounted_bytes = bytes;
}

static void nap(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = LOOK_INTERVAL_NS});
}

/* If memory runs out, the last threads get no watch, and are not stopped. */
static void add_watches(struct host_threads *threads)
{
    for (size_t i = threads->watches.count; i < threads->list.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        struct tracee_watch watch = {
            .access = {threads->pid, thread->tid, threads->may_ask_descriptors,
                       threads->may_copy_sockets},
            .call = {.pid = threads->proc_pid, .tid = thread->proc_tid},
            .discounted_bytes = thread->tid == discounted_tid ? discounted_bytes : 0};
        if (!ARRAY_PUSH(&threads->watches, watch)) {
            return;
        }
    }
}

/* The caller of a snapshot has given its own registers. */
static bool is_wanted(const struct host_thread *thread)
{
    return !thread->is_agent && !thread->is_gone && !thread->seized &&
           thread->position != POSITION_EXACT;
}

static enum activity look(struct host_thread *thread, struct tracee_watch *watch)
{
    enum activity activity = tracee_look(watch);
    thread->seen = watch->call;
    thread->position = activity == ACTIVITY_RUNNING ? POSITION_UNKNOWN : POSITION_ROUGH;
    cpu_set_position(&thread->registers, thread->seen.pc, thread->seen.sp);
    cpu_set_arguments(&thread->registers, thread->seen.arguments);
    return activity;
}

static bool is_undecided(const struct tracee_watch *watch)
{
    return watch->start_ns != 0 && !watch->is_settled;
}

static bool has_ended(const struct tracee_watch *watch)
{
    char state = tracee_read_state(watch->call.pid, watch->call.tid);
    return state == 'Z' || state == 'X' ||
           !proc_exists("/proc/%d/task/%d", watch->call.pid, watch->call.tid);
}

/* False once every thread that ran has been judged. */
static bool watch_runners(struct host_threads *threads)
{
    for (uint64_t end_ns = clock_after_ms(TRACEE_WATCH_MS); clock_now_ns() < end_ns; nap()) {
        for (size_t i = 0; i < threads->watches.count; i++) {
            if (is_undecided(&threads->watches.items[i])) {
                look(&threads->list.items[i], &threads->watches.items[i]);
            }
        }
    }
    bool goes_on = false;
    for (size_t i = 0; i < threads->watches.count; i++) {
        struct tracee_watch *watch = &threads->watches.items[i];
        if (is_undecided(watch)) {
            tracee_watch_judge(watch);
            goes_on = goes_on || (!watch->is_settled && !has_ended(watch));
        }
    }
    return goes_on;
}

void stop_world_watch(struct host_threads *threads, bool may_trace)
{
    add_watches(threads);
    bool goes_on = false;
    for (size_t i = 0; i < threads->watches.count; i++) {
        struct host_thread *thread = &threads->list.items[i];
        struct tracee_watch *watch = &threads->watches.items[i];
        if (is_wanted(thread) && look(thread, watch) == ACTIVITY_RUNNING && may_trace) {
            tracee_watch_begin(watch);
            goes_on = true;
        }
    }
    for (uint64_t end_ns = clock_after_ms(MAX_WATCH_MS); goes_on && clock_now_ns() < end_ns;) {
        goes_on = watch_runners(threads);
    }
}

static bool is_uninterruptible(const struct tracee_watch *watch)
{
    return tracee_read_state(watch->call.pid, watch->call.tid) == 'D';
}

/* False if the thread is left for a later look. One that runs is safer to stop once it waits. */
static bool interrupt(const struct hold *hold, size_t index, int looks)
{
    struct host_thread *thread = &hold->threads->list.items[index];
    struct tracee_watch *watch = &hold->threads->watches.items[index];
    bool is_patient = hold->may_trace && looks < hold->patient_looks;
    bool may_be_running = hold->may_trace && !is_patient && tracee_watch_judge(watch) == HABIT_SAFE;
    enum activity activity = look(thread, watch);
    if (activity == ACTIVITY_UNINTERRUPTIBLE) {
        /* Nothing waits for a thread that was already stuck when the threads were listed. */
        return !is_patient || thread->state == 'D';
    }
    if (activity == ACTIVITY_RUNNING) {
        if (has_ended(watch)) {
            thread->is_gone = true;
            return true;
        }
        /* A thread that has started or woken since the watch gets its watch now. */
        bool is_new = hold->may_trace && watch->start_ns == 0 && !watch->is_settled;
        if (is_patient || (is_new && clock_now_ns() < hold->deadline_ns)) {
            return false;
        }
        activity = may_be_running ? look(thread, watch) : activity;
    }
    bool may_stop = activity == ACTIVITY_SAFE_WAIT || activity == ACTIVITY_MAPPING ||
                    (activity == ACTIVITY_RUNNING && may_be_running);
    if (may_stop && hold->may_trace) {
        thread->seized = tracee_interrupt(thread->tid);
        thread->is_gone = !thread->seized && has_ended(watch);
    }
    return true;
}

static void interrupt_from(const struct hold *hold, size_t first)
{
    struct host_threads *threads = hold->threads;
    add_watches(threads);
    bool is_any_pending = true;
    for (int looks = 1; is_any_pending; looks++) {
        is_any_pending = false;
        for (size_t i = first, reached = 0; i < threads->watches.count; i++) {
            struct host_thread *thread = &threads->list.items[i];
            if (looks == 1 ? !is_wanted(thread) : !thread->is_pending) {
                continue;
            }
            bool is_sleeper = looks == 1 && threads->watches.items[i].start_ns == 0;
            uint64_t end_ns = is_sleeper ? hold->sleepers_deadline_ns : hold->deadline_ns;
            bool is_in_time = reached++ < ALWAYS_REACHED || clock_now_ns() < end_ns;
            thread->is_pending = is_in_time && !interrupt(hold, i, looks);
            is_any_pending = is_any_pending || thread->is_pending;
        }
        if (is_any_pending) {
            nap();
        }
    }
}

static bool is_awaited(const struct host_thread *thread)
{
    return thread->seized && !thread->stopped && !thread->is_gone;
}

static void collect(const struct host_threads *threads, struct host_thread *thread,
                    uint64_t deadline_ns)
{
    struct tracee_stop stop = tracee_wait(thread->tid, deadline_ns);
    bool is_read = stop.kind != STOP_GONE && stop.kind != STOP_TIMEOUT &&
                   tracee_settle(thread->tid, &thread->seen, false, &stop, &thread->registers);
    thread->is_gone = stop.kind == STOP_GONE;
    thread->stopped = stop.kind != STOP_GONE && stop.kind != STOP_TIMEOUT;
    thread->signal = stop.signal;
    if (is_read && threads->avoids_restart_call) {
        seccomp_avoid_restart_call(thread->tid);
    }
    if (is_read) {
        thread->position = POSITION_EXACT;
        thread->pointer = tls_block_of(cpu_thread_pointer(&thread->registers));
        thread->vector_bytes =
            cpu_get_vectors(thread->tid, thread->vectors, sizeof thread->vectors);
    }
}

/* Only a thread that waits for a processor is worth waiting for. But it may hold the lock of the
 * memory map that others sleep on, so these are given up only once no thread is on its way. */
static void collect_all(struct host_threads *threads, uint64_t deadline_ns)
{
    uint64_t grace_ns = clock_after_ms(UNINTERRUPTIBLE_MS);
    for (;;) {
        struct host_thread *late = NULL;
        bool is_any_coming = false;
        bool is_grace_over = clock_now_ns() >= grace_ns;
        for (size_t i = 0; i < threads->watches.count; i++) {
            struct host_thread *thread = &threads->list.items[i];
            if (!is_awaited(thread)) {
                continue;
            }
            is_any_coming = is_any_coming || !is_uninterruptible(&threads->watches.items[i]);
            collect(threads, thread, 0);
            late = is_awaited(thread) ? thread : late;
        }
        if (late == NULL || clock_now_ns() >= deadline_ns || (is_grace_over && !is_any_coming)) {
            return;
        }
        grace_ns = is_any_coming ? clock_after_ms(UNINTERRUPTIBLE_MS) : grace_ns;
        collect(threads, late, clock_after_ms(1));
    }
}

static void stop_all(struct host_threads *threads, bool may_trace, int patient_looks)
{
    struct hold hold = {threads,
                        may_trace,
                        patient_looks,
                        clock_after_ms(SLEEPERS_BUDGET_MS),
                        clock_after_ms(BUDGET_MS),
                        clock_after_ms(RUNNABLE_BUDGET_MS)};
    size_t first = 0;
    /* A thread may start another until it has stopped. */
    for (int round = 0; round < MAX_ROUNDS && first < threads->list.count; round++) {
        interrupt_from(&hold, first);
        collect_all(threads, hold.runnable_deadline_ns);
        first = threads->list.count;
        struct error ignored;
        threads_refresh(threads, &ignored);
        if (clock_now_ns() >= hold.runnable_deadline_ns) {
            break;
        }
    }
}

void stop_world_begin(struct host_threads *threads, bool may_trace)
{
    tracee_prepare_waiting();
    stop_all(threads, may_trace, LOOKS);
}

static void release(struct host_thread *thread)
{
    tracee_detach(thread->tid, thread->signal);
    thread->seized = false;
    thread->stopped = false;
}

static uint64_t read_turns(const struct tracee_watch *watch)
{
    struct buffer text = {0};
    const char *last =
        proc_read(&text, "/proc/%d/task/%d/schedstat", watch->call.pid, watch->call.tid)
            ? strrchr(buffer_text(&text), ' ')
            : NULL;
    uint64_t turns = last != NULL ? strtoull(last, NULL, 10) : 0;
    buffer_free(&text);
    return turns;
}

/* A thread that has had no processor would stop where it was. */
static void wait_for_turns(struct host_threads *threads)
{
    uint64_t deadline_ns = clock_after_ms(TURN_MS);
    for (size_t i = 0; i < threads->watches.count; i++) {
        struct host_thread *thread = &threads->list.items[i];
        while (thread->turns != 0 && read_turns(&threads->watches.items[i]) == thread->turns &&
               clock_now_ns() < deadline_ns) {
            nap();
        }
        thread->turns = 0;
    }
    nap();
}

bool stop_world_again(struct host_threads *threads,
                      bool (*is_misplaced)(const struct host_thread *thread, void *context),
                      void *context)
{
    bool has_released = false;
    for (size_t i = 0; i < threads->watches.count; i++) {
        struct host_thread *thread = &threads->list.items[i];
        if (thread->stopped && is_misplaced(thread, context)) {
            thread->turns = read_turns(&threads->watches.items[i]);
            release(thread);
            thread->position = POSITION_UNKNOWN;
            has_released = true;
        }
    }
    if (has_released) {
        wait_for_turns(threads);
        stop_all(threads, true, 1);
    }
    return has_released;
}

bool stop_world_has_missed(const struct host_threads *threads)
{
    bool can_trace = false;
    bool has_missed = threads->list.count > threads->watches.count;
    for (size_t i = 0; i < threads->watches.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        const struct tracee_watch *watch = &threads->watches.items[i];
        bool is_unjudged = is_wanted(thread) && watch->start_ns == 0 && !watch->is_settled;
        can_trace = can_trace || thread->seized;
        has_missed = has_missed ||
                     (thread->position == POSITION_UNKNOWN && (is_unjudged || is_awaited(thread)));
    }
    return can_trace && has_missed;
}

static void release_stopped(struct host_threads *threads, bool runners)
{
    for (size_t i = 0; i < threads->watches.count; i++) {
        struct host_thread *thread = &threads->list.items[i];
        if (thread->stopped && (threads->watches.items[i].start_ns != 0) == runners) {
            release(thread);
        }
    }
}

void stop_world_end(struct host_threads *threads)
{
    release_stopped(threads, true);
    release_stopped(threads, false);
    /* A thread that was woken for its stop and never got there would see an EINTR. */
    collect_all(threads, clock_after_ms(LATE_STOP_MS));
    release_stopped(threads, true);
    release_stopped(threads, false);
}

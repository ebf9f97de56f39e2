#include "agent/host/hold.h"

#include <limits.h>
#include <signal.h>

#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/os/tracee.h"

enum {
    STOP_TIMEOUT_MS = 200,
    MAX_ROUNDS = 8,
    LOOKS = 8,
    LOOK_INTERVAL_NS = 50000
};

static pid_t discounted_tid;
static uint64_t discounted_bytes;

void hold_discount_write(pid_t tid, uint64_t bytes)
{
    discounted_tid = tid;
    discounted_bytes = bytes;
}

/* Only a write of more than PIPE_BUF bytes can be cut short on a pipe. */
static bool writes_in_bulk(const struct host_threads *threads, const struct host_thread *thread)
{
    struct buffer io = {0};
    bool bulk = proc_read(&io, "/proc/%d/task/%d/io", threads->proc_pid, thread->proc_tid);
    if (bulk) {
        uint64_t bytes = proc_number(io.data, "wchar");
        uint64_t writes = proc_number(io.data, "syscw");
        if (thread->tid == discounted_tid && bytes >= discounted_bytes && writes > 0) {
            bytes -= discounted_bytes;
            writes--;
        }
        bulk = bytes / max_u64(writes, 1) > PIPE_BUF;
    }
    buffer_free(&io);
    return bulk;
}

/* False if the thread runs, and is left for a later look. */
static bool interrupt(const struct host_threads *threads, struct host_thread *thread,
                      bool may_trace, bool is_last_look)
{
    if (tracee_read_call(threads->proc_pid, thread->proc_tid, &thread->seen)) {
        cpu_set_position(&thread->registers, thread->seen.pc, thread->seen.sp);
        thread->position = POSITION_ROUGH;
        may_trace = may_trace && !tracee_stop_would_shorten(&thread->seen);
    } else if (may_trace && !is_last_look) {
        return false;
    } else {
        may_trace = may_trace && !writes_in_bulk(threads, thread);
    }
    thread->seized = may_trace && tracee_interrupt(thread->tid);
    thread->is_gone =
        !thread->seized && !proc_exists("/proc/%d/task/%d", threads->proc_pid, thread->proc_tid);
    return true;
}

/* The kernel names the call of a blocked thread only. One that runs may be inside a write that a
 * stop would cut short, and such a write soon blocks, so we look several times. */
static void interrupt_from(struct host_threads *threads, size_t first, bool may_trace)
{
    sigset_t none;
    sigemptyset(&none);
    bool settled = false;
    for (int look = 1; !settled; look++) {
        settled = true;
        for (size_t i = first; i < threads->list.count; i++) {
            struct host_thread *thread = &threads->list.items[i];
            if (!thread->is_agent && !thread->is_gone && thread->position == POSITION_UNKNOWN) {
                settled = interrupt(threads, thread, may_trace, look == LOOKS) && settled;
            }
        }
        if (!settled) {
            sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = LOOK_INTERVAL_NS});
        }
    }
}

static void collect(struct host_thread *thread, uint64_t deadline_ns)
{
    struct tracee_stop stop = tracee_wait(thread->tid, deadline_ns);
    bool is_read = stop.kind != STOP_GONE && stop.kind != STOP_TIMEOUT &&
                   tracee_settle(thread->tid, &thread->seen, false, &stop, &thread->registers);
    thread->is_gone = stop.kind == STOP_GONE;
    thread->stopped = stop.kind != STOP_GONE && stop.kind != STOP_TIMEOUT;
    thread->signal = stop.signal;
    if (is_read) {
        thread->position = POSITION_EXACT;
        thread->pointer = tls_block_of(cpu_thread_pointer(&thread->registers));
        thread->vector_bytes =
            cpu_get_vectors(thread->tid, thread->vectors, sizeof thread->vectors);
    }
}

void hold_watch(struct host_threads *threads)
{
    (void)threads;
}

void hold_threads(struct host_threads *threads, bool may_trace)
{
    tracee_prepare_waiting();
    uint64_t deadline_ns = clock_after_ms(STOP_TIMEOUT_MS + threads->list.count);
    size_t first = 0;
    /* A thread may start another until it has stopped. */
    for (int round = 0; round < MAX_ROUNDS && first < threads->list.count; round++) {
        interrupt_from(threads, first, may_trace);
        for (; first < threads->list.count; first++) {
            if (threads->list.items[first].seized) {
                collect(&threads->list.items[first], deadline_ns);
            }
        }
        struct error ignored;
        threads_refresh(threads, &ignored);
    }
}

void hold_release(struct host_threads *threads)
{
    for (size_t i = 0; i < threads->list.count; i++) {
        struct host_thread *thread = &threads->list.items[i];
        if (thread->seized && !thread->stopped && !thread->is_gone) {
            collect(thread, 0);
        }
        if (thread->stopped) {
            tracee_detach(thread->tid, thread->signal);
        }
    }
}

#include "agent/host/hold.h"

#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/os/tracee.h"

enum {
    STOP_TIMEOUT_MS = 200,
    MAX_ROUNDS = 8
};

static bool interrupt(const struct host_threads *threads, struct host_thread *thread,
                      bool may_trace)
{
    struct blocked_call call;
    if (tracee_read_call(threads->proc_pid, thread->proc_tid, &call)) {
        cpu_set_position(&thread->registers, call.pc, call.sp);
        thread->position = POSITION_ROUGH;
        may_trace = may_trace && !tracee_stop_would_shorten(&call);
    }
    thread->seized = may_trace && tracee_interrupt(thread->tid);
    return thread->seized;
}

static void collect(struct host_thread *thread, uint64_t deadline_ns)
{
    struct tracee_stop stop = tracee_wait(thread->tid, deadline_ns);
    thread->is_gone = stop.kind == STOP_GONE;
    thread->stopped = stop.kind != STOP_GONE && stop.kind != STOP_TIMEOUT;
    thread->signal = stop.signal;
    if (thread->stopped && tracee_settle(thread->tid, &stop, &thread->registers)) {
        thread->position = POSITION_EXACT;
        thread->pointer = cpu_thread_pointer(&thread->registers);
        thread->vector_bytes =
            cpu_get_vectors(thread->tid, thread->vectors, sizeof thread->vectors);
    }
}

void hold_threads(struct host_threads *threads, bool may_trace)
{
    tracee_prepare_waiting();
    uint64_t deadline_ns = clock_after_ms(STOP_TIMEOUT_MS + threads->list.count);
    size_t first = 0;
    /* A thread may start another until it has stopped. */
    for (int round = 0; round < MAX_ROUNDS && first < threads->list.count; round++) {
        for (size_t i = first; i < threads->list.count; i++) {
            struct host_thread *thread = &threads->list.items[i];
            if (!thread->is_agent && thread->position != POSITION_EXACT &&
                !interrupt(threads, thread, may_trace)) {
                thread->is_gone =
                    !proc_exists("/proc/%d/task/%d", threads->proc_pid, thread->proc_tid);
            }
        }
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

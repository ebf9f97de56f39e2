/* Stopping a thread with ptrace so that it does not notice. */
#pragma once

#include "common/os/cpu.h"

struct blocked_call {
    pid_t pid; /* these two as /proc names them */
    pid_t tid;
    long number; /* -1 if the thread runs, or is blocked outside a system call */
    uint64_t arguments[6];
    uint64_t sp;
    uint64_t pc;
};

enum stop_kind {
    STOP_INTERRUPTED,
    STOP_JOB_CONTROL,
    STOP_SIGNAL, /* one was about to be delivered; pass it on when resuming */
    STOP_SYSCALL,
    STOP_GONE,
    STOP_TIMEOUT,
};

struct tracee_stop {
    enum stop_kind kind;
    int signal;
};

/* Looks without stopping the thread. False if it is running or may not be looked at. */
bool tracee_read_call(pid_t pid, pid_t tid, struct blocked_call *call);
/* The letter in its stat file, or 0. */
char tracee_read_state(pid_t pid, pid_t tid);

/* Blocks SIGCHLD in the caller and makes sure that stops send it. Call before tracee_wait(). */
void tracee_prepare_waiting(void);
/* Gives the signal its default action without sigaction(). The tracer may share the host's memory,
 * where a wrapper of that function would record the change as the host's own. */
void tracee_reset_signal(int signal);
/* Seizes the thread and asks it to stop. Sets errno on failure. */
bool tracee_interrupt(pid_t tid);
struct tracee_stop tracee_wait(pid_t tid, uint64_t deadline_ns);
/* Reads the registers at a thread's first stop, and undoes the EINTR that the stop caused. `seen`
 * is from tracee_read_call() just before. They name any wait that it was seen in; `will_borrow`
 * takes it to that wait's end. It may be moved on to another stop, so look at `stop` afterwards. */
bool tracee_settle(pid_t tid, const struct blocked_call *seen, bool will_borrow,
                   struct tracee_stop *stop, struct cpu_registers *registers);
void tracee_detach(pid_t tid, int signal);

/* For tracee_settle(); each architecture defines it. Reads the registers as they are at the end
 * of the interrupted call, before the kernel decides whether to run it again. */
bool tracee_read_interrupted(pid_t tid, const struct blocked_call *seen, bool will_borrow,
                             struct tracee_stop *stop, struct cpu_registers *registers);

/* Borrows a stopped thread to load the agent or to start a deputy, and gives it back as it was.
 *
 * Every function that the thread is made to call returns into a signal frame that holds its
 * registers. So wherever we are killed, the thread finishes the call and restores itself.
 */
#pragma once

#include "cli/attach/frame.h"
#include "cli/attach/target.h"
#include "common/os/tracee.h"
#include "protocol/attach.h"

/* Leaves the thread stopped with its own registers, or, on a timeout, running. */
bool inject_agent(struct target *target, pid_t tid, struct thread_state *state,
                  const struct buffer *library, const struct attach_request *request,
                  struct error *err);

/* One system call, in a task that is stopped for us and whose clones are traced. */
struct injected_call {
    long number;
    uint64_t arguments[6];
    uint64_t frame; /* through which the task goes on if we are killed */
    uint64_t deadline_ns;
    long result;
    pid_t started; /* the task that a clone has made, which is traced too */
};

/* The task has blocked all signals. Unless this gives STOP_SYSCALL, it is no longer stopped. */
enum stop_kind inject_system_call(const struct target *target, pid_t tid,
                                  struct injected_call *call);
/* The same in a borrowed thread, which is left as by inject_agent(). It sets `frame`. */
bool inject_in_borrowed(struct target *target, pid_t tid, struct thread_state *state,
                        struct injected_call *call, struct error *err);

/* Borrows a stopped thread to load the agent, and gives it back as it was.
 *
 * Every function that the thread is made to call returns into a signal frame that holds its
 * registers. So wherever we are killed, the thread finishes the call and restores itself.
 */
#pragma once

#include "cli/attach/frame.h"
#include "cli/attach/target.h"
#include "protocol/attach.h"

/* Leaves the thread stopped with its own registers, or, on a timeout, running. */
bool inject_agent(struct target *target, pid_t tid, struct thread_state *state,
                  const struct buffer *library, const struct attach_request *request,
                  struct error *err);

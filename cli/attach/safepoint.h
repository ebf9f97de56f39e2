/* Stops one thread where it holds no lock of malloc's or the loader's. The others run on. */
#pragma once

#include "cli/attach/frame.h"
#include "cli/attach/target.h"

/* Returns the stopped thread, or 0. Detach from it afterwards. With `force`, if no other thread
 * turns up soon, it may be one whose system call the stop disturbs. */
pid_t safepoint_find(struct target *target, bool force, uint64_t deadline_ns,
                     struct thread_state *state, struct error *err);

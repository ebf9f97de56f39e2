/* Stops one thread where it holds no lock of malloc's or the loader's. The others run on. */
#pragma once

#include "cli/attach/frame.h"
#include "cli/attach/target.h"

/* Returns the stopped thread, or 0. Detach from it afterwards. */
pid_t safepoint_find(struct target *target, uint64_t deadline_ns, struct thread_state *state,
                     struct error *err);

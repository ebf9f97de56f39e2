/* Starts an agent in a running process. */
#pragma once

#include "cli/client/process.h"

/* Returns once an agent listens; `loaded` is false if another hpcmd got there first. A refusal
 * leaves the process untouched. `force` overrides a seccomp filter that might kill it, and the
 * care for calls whose result a stop could change. */
bool attach_agent(const struct process *process, bool force, uint64_t deadline_ns, bool *loaded,
                  struct error *err);

/* Without touching it: whether we could attach, and the allocator that it seems to use. */
bool attach_is_candidate(const struct process *process, const char **allocator);

/* How long an attached agent is to stay without a client: HPCMD_IDLE, or a minute. */
uint32_t attach_idle_ms(void);

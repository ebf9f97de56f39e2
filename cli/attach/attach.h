/* Starts an agent in a running process, by ptrace. */
#pragma once

#include "cli/client/process.h"

/* Returns once an agent listens; `loaded` is false if another hpcmd got there first. A refusal
 * leaves the process untouched. `force` overrides a seccomp filter that might kill it. */
bool attach_agent(const struct process *process, bool force, uint64_t deadline_ns, bool *loaded,
                  struct error *err);

/* From /proc alone: whether we could attach, and the allocator that it seems to use. */
bool attach_is_candidate(const struct process *process, const char **allocator);

/* What a process's own settings would make of an attach. */
#pragma once

#include "cli/attach/target.h"
#include "common/os/seccomp.h"

/* Before anything is touched. */
bool policy_check_limits(const struct target *target, size_t library_bytes, struct error *err);
/* For a stopped thread. `deadly_calls` is for struct attach_request. */
bool policy_check_thread(const struct target *target, pid_t tid, bool force, int32_t *deadly_calls,
                         struct error *err);

struct planned_call {
    struct known_call call;
    bool must_run; /* nothing could cope with its failure */
};

/* The same for a thread that is to make just these calls. If it has only the filters that we have,
 * `try_on_ourselves` says whether they survive. */
bool policy_check_calls(const struct target *target, pid_t tid, bool force,
                        const struct planned_call *calls, size_t count,
                        bool (*try_on_ourselves)(void), struct error *err);

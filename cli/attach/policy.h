/* What a process's own settings would make of an attach. */
#pragma once

#include "cli/attach/target.h"

/* Before anything is touched. */
bool policy_check_limits(const struct target *target, size_t library_bytes, struct error *err);
/* For a stopped thread. `deadly_calls` is for struct attach_request. */
bool policy_check_thread(const struct target *target, pid_t tid, bool force, int32_t *deadly_calls,
                         struct error *err);

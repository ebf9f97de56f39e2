/* Takes core files of hosts, in the test's folder. */
#pragma once

#include "tests/support/harness.h"

/* Lets the hosts that are started afterwards leave cores. It fails unless the kernel's
 * core_pattern is a plain file name. */
void cores_allow(void);
/* Each returns the core's path. The process goes on after gcore. */
const char *core_by_gcore(pid_t pid);
const char *core_by_kernel(struct host *host);
/* For a host that is about to die by itself. */
const char *core_await(struct host *host);
/* Runs "hpcmd CORE ARGUMENTS --json", which must succeed. */
json_t *core_ask(const char *core, const char *format, ...) PRINTF_LIKE(2, 3);

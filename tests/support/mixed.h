/* What must hold for hosts/mixed.c in any of its conditions. */
#pragma once

#include "tests/support/results.h"

/* No part of native_stats exceeds its whole, and RSS is the kernel's. Returns the result. */
json_t *mixed_check_parts(pid_t pid);
/* The dry run agrees with the trim that follows, by the kernel's figures, and then has nothing
 * left. Returns what was released. */
int64_t mixed_check_trim(pid_t pid);

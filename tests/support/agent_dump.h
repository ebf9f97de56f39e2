/* The HPROF that an agent writes itself, which has no symbols. */
#pragma once

#include "tests/support/harness.h"

void agent_dump(pid_t pid, const char *path);

/* A running process as a source, with nothing loaded into it. */
#pragma once

#include "cli/client/process.h"

struct source_target;

/* Touches nothing. `force` is the option of that name. NULL on failure. */
struct source_target *outside_create(const struct process *process, bool force, struct error *err);

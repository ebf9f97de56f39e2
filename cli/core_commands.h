/* Which commands a core file answers. */
#pragma once

#include "cli/arguments.h"

bool core_commands_include(const char *name);
/* Refuses a command or an option that needs a running process. */
bool core_commands_check(const struct invocation *step, struct error *err);

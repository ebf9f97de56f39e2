/* Starts a program with the agent. */
#pragma once

#include "common/error.h"

/* `program` is the last words of our own command line, and ends with NULL. `options` are added to
 * HPCMD_OPTIONS. Returns only on failure: our exit status is the program's. */
bool launch_program(char **program, const char *options, struct error *err);

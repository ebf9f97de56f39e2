/* hpcmd run --leak-check. We stay as the program's parent, since only a parent can fail a job whose
 * processes end without a word, and can report after the program has closed its standard error.
 */
#pragma once

#include "protocol/json.h"

/* Becomes the program, as launch_program() does. */
typedef bool program_launcher(char **program, const char *options, struct error *err);

/* `values` are run's options. Returns only if the program could not be started. */
bool supervisor_run(program_launcher *launch, char **program, const char *options,
                    const json_t *values, struct error *err);

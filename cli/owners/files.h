/* The tree of owners as a flame graph, a pprof profile or folded stacks. */
#pragma once

#include "cli/files/output.h"
#include "protocol/json.h"

/* Cuts the result's `owners` to the option `depth`. Then it writes them all, or their growth if it
 * has a `base`, in the format that formats.h in cli/profile finds in the output's name. `subject`
 * is for a title, and may be "". */
bool owners_write(json_t *result, const json_t *values, const char *subject, struct output *output,
                  struct error *err);

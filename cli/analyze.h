/* hpcmd analyze FILE [BASE] */
#pragma once

#include "cli/arguments.h"

/* `words` are those after "analyze", and `common` the options of every command. On success,
 * `status` is the one that --fail and its kin ask for. */
bool analyze_run(char *const *words, size_t count, const json_t *common, int *status,
                 struct error *err);

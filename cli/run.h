/* hpcmd run */
#pragma once

#include "common/error.h"

/* Becomes the program, or with --leak-check its parent. `words` end with NULL. Returns only on
 * failure. */
bool run_program(char **words, struct error *err);

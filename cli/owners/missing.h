/* Tells the user which debug information to install where owners have no names for lack of it. */
#pragma once

#include <sys/types.h>

#include "protocol/json.h"

/* Adds a note to `result` on the first of `owners_result`'s `missing_debug_info`, if its variables
 * own at least `min_bytes`. Files are looked for as the process `pid` sees them; it may be 0. */
void missing_put_note(json_t *result, const json_t *owners_result, uint64_t min_bytes, pid_t pid);
/* The same for a result of holders or analyze, where a tenth of what is held matters. */
void missing_note_if_notable(json_t *result, const json_t *values, pid_t pid);

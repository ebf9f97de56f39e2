/* On Windows the code table learns of each module as it is loaded, so a hook only has to look. */
#pragma once

#include "agent/track/code_table.h"

/* After code_table_open(): adds the modules that are there already. */
bool code_table_fill(struct error *err);
/* Any thread, which may be in a hook. `pc` with the alias of the module that holds it now. `hint`
 * starts as 0, and speeds up the next call. */
uint64_t code_table_name(uint64_t pc, size_t *hint);
/* Likewise. Whether `pc` is in a module, and not in generated code. */
bool code_table_holds(uint64_t pc, size_t *hint);

/* What the process's memory map tells about a result's modules. */
#pragma once

#include "cli/client/process.h"
#include "protocol/json.h"

/* Gives a module `code` (`start`, `end` and `file_offset`) if it has one executable mapping, and an
 * attached agent its name. Does nothing if the map cannot be read. */
void layout_complete_modules(json_t *result, const struct process *process);

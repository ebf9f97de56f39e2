/* Reads a file in the agent's capture format, as dump_at and `heap_dump --format capture` leave it.
 */
#pragma once

#include "cli/dumps/input.h"
#include "common/heap/catalog.h"
#include "protocol/json.h"

bool dump_is_capture(struct input *input);
/* Names what the modules on this machine can. A failure is kept in `input`. May add `notes`. */
void dump_read_capture(struct input *input, struct heap_consumer consumer, json_t *result);
/* Adds a note if the module's file is not here, in the build that the process ran. */
void dump_check_module(const struct heap_module *module, json_t *result);

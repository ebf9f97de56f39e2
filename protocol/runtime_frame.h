/* A frame of Python or Java in a result. */
#pragma once

#include "common/runtimes/frames/frame.h"
#include "protocol/json.h"

/* Adds `language`, `function`, `file` and `line`, from an address and a name as in frame.h. */
void runtime_frame_put(json_t *frame, uint64_t address, const char *name);

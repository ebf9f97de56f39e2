/* What an agent's jobs have done, and cost. */
#pragma once

#include "common/buffer.h"
#include "protocol/json.h"

/* After an empty line, one line for each job in the result's `counters` that has run. */
void counters_render(const json_t *result, struct buffer *out);

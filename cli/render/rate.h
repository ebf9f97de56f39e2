/* The lines that say of a finding of growth how fast it is, and who allocated it. */
#pragma once

#include "protocol/json.h"

void rate_append(const json_t *finding, uint64_t span_ms, int indent, struct buffer *out);

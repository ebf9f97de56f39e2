/* A profile as text. */
#pragma once

#include "common/buffer.h"
#include "protocol/json.h"

/* The totals, and the top sites unless they went into a file. */
void profile_render(const json_t *result, const json_t *values, struct buffer *out);
/* "a sample every 512.0 KiB on average", or "every allocation". */
void profile_append_interval(const json_t *result, struct buffer *out);

/* Figures over time, as text. */
#pragma once

#include <stdint.h>

#include "common/buffer.h"
#include "common/units.h"

/* A character a value, from the least to the greatest of them; a space for FIGURE_UNKNOWN. */
void trend_append_sparkline(const uint64_t *values, size_t count, bool in_unicode,
                            struct buffer *out);
/* The local time: "14:05:09", or with the date "2025-03-01 14:05:09". */
struct label trend_time(uint64_t unix_ms, bool with_date);

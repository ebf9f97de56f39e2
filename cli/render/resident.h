/* How RSS divides, from a result of native_stats. */
#pragma once

#include "cli/render/table.h"

/* Rows of label, size, and share of RSS or, where the result has a `diff`, change. */
void resident_add_rows(struct table *table, const json_t *result, bool with_empty_parts);
/* All of a result of native_stats, from a process or from stored evidence. */
void resident_render_stats(const json_t *result, struct buffer *out);

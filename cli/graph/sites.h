/* What the blocks of a holder or an owner are, and where they were allocated. */
#pragma once

#include "cli/graph/parts.h"
#include "cli/graph/sums.h"

/* `by_shape` sums the blocks by an index into `entries`, and by shape. Each entry's list `types`
 * gets up to `max_types`, and the entry gets `sites` if the profiler has sampled its blocks. Reads
 * `interval_bytes` from `result`, and adds a note if it is missing. False when out of memory. */
bool sites_put_with_types(const struct graph *graph, json_t *const *entries,
                          const struct sums *by_shape, size_t max_types, json_t *result);

/* Where each holder's blocks were allocated, by the profiler's samples. */
#pragma once

#include "cli/graph/accounts.h"

/* Adds `sites` to `entries`, which are by account and may be NULL. `by_name` has all blocks of
 * those accounts by account and name, not yet sorted. Reads `interval_bytes` from `result`, and
 * adds a note if it is missing. False when out of memory. */
bool sites_put(const struct graph *graph, const struct accounts *accounts, json_t *const *entries,
               struct sums *by_name, json_t *result);

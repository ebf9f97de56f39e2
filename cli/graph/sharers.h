/* Names the holders that lead to each type of shared blocks. */
#pragma once

#include "cli/graph/accounts.h"

/* Fills `held_by`, and may add `held_by_others`, in the shared accounts' `entries`. Those are by
 * account, and NULL for one that is not listed. False when memory runs out. */
bool sharers_put(const struct graph *graph, const struct accounts *accounts,
                 json_t *const *entries);

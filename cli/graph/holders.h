/* Lists the globals, mappings and threads that retain a heap's memory. */
#pragma once

#include "cli/graph/graph.h"
#include "protocol/json.h"

/* Adds `holders`, the `top` largest: `name`, `kind`, `retained_bytes`, `retained_blocks`, `types`,
 * and where blocks have allocation stacks, `sites`, scaled by the result's `interval_bytes`.
 *
 * A global or a mapping retains the blocks that no other global or mapping leads to, and a thread
 * those that nothing else leads to. The rest of what can be reached is listed with the kind
 * `shared`, under the type of its topmost blocks, and `held_by` has the `name` and `kind` of a few
 * holders that reach it; `held_by_others` says that there are more. `held_bytes` and `held_blocks`
 * sum all `holder_count` holders, listed or not; with the leaks they make the whole heap. */
bool holders_put(struct graph *graph, size_t top, json_t *result, struct error *err);

/* Finds the chain of pointers that keeps one block alive. */
#pragma once

#include "cli/graph/graph.h"
#include "protocol/json.h"

/* Adds `path`, for the block that holds `address`, in a graph that kept its offsets.
 *
 * Its `steps` are the shortest chain of blocks from a `root` or, if `leaked`, from a directly
 * leaked block. A thread is the root only if no global or mapping leads there. `offset_bytes`, in
 * the root and in a step, is where the pointer to the next step lies. A very long chain loses its
 * middle, and the step after the gap has `skipped_blocks`. */
bool path_put(struct graph *graph, uint64_t address, json_t *result, struct error *err);

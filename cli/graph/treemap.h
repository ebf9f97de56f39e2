/* The dominator tree, folded by type until it is small enough to draw. */
#pragma once

#include "cli/graph/graph.h"
#include "protocol/json.h"

/* Adds `tree`. A node has `name`, `bytes` and `blocks`, which include its `children`'s. The top
 * node's children are the holders and the leaks, and have a `kind`; below them come types. A type
 * that recurs beneath itself, as in a list, is counted where it first appears. Children too small
 * to see are summed in a node that has `is_rest`. */
bool treemap_put(struct graph *graph, json_t *data, struct error *err);

/* A heap's blocks and the pointers between them, held compactly enough for many millions. */
#pragma once

#include <sys/types.h>

#include "common/heap/catalog.h"

struct graph;

/* NULL when out of memory. */
struct graph *graph_new(void);
void graph_free(struct graph *graph);

/* Fills the graph. It can be asked once the consumer's `end` has succeeded. A graph that
 * outgrows the memory is shed: from then on it only counts the blocks; see answer.h. */
struct heap_consumer graph_consumer(struct graph *graph);
/* Before the first block: also keep where each pointer lies, which path_put() needs. */
void graph_keep_offsets(struct graph *graph);
/* Before the first block: prepare for the tree of owners. */
void graph_want_owners(struct graph *graph);
/* Before the first block: give the blocks their types, where there is debug information. Files are
 * looked for as the process `pid` sees them, or with 0 as hpcmd does. */
void graph_want_types(struct graph *graph, pid_t pid);
/* Before the first block: the blocks come as live, and graph_mark_leaked() follows. */
void graph_expect_leak_list(struct graph *graph);
/* Before `end`: says of a block that came earlier that it leads a lost structure. False if no
 * block starts at `address`. */
bool graph_mark_leaked(struct graph *graph, uint64_t address);

/* What the debug information says about a graph's blocks and variables. */
#pragma once

#include <sys/types.h>

#include "cli/graph/graph.h"
#include "common/buffer.h"

struct block_type {
    uint32_t number;  /* small, and the same for blocks of one type; 0 if the type is not known */
    const char *name; /* as the source spells it, such as "struct route" or "Sample[]" */
};

/* Whether a graph of this catalog could get any types. It reads no debug information, and is
 * quick. Files are looked for as the process `pid` sees them, or with 0 as hpcmd does. */
bool naming_is_possible(pid_t pid, const struct heap_catalog *catalog);
/* The same for one module. */
bool naming_reads_module(pid_t pid, const struct heap_module *module);

/* These two serve a dump that brings its own types, before the graph begins. */
bool naming_is_wanted(const struct graph *graph);
/* Takes back graph_want_types() and graph_want_owners(). Returns whether owners were wanted. */
bool naming_leave_to_dump(struct graph *graph);

/* The rest needs graph_want_types(), and a graph that has ended and was not shed. */

/* `block` counts the blocks in the order in which they came. */
struct block_type naming_of_block(const struct graph *graph, uint32_t block);
/* Appends the member at `offset` in a block of that type, such as "config.name" or "[3].next".
 * Returns false if none is known there. */
bool naming_append_member(const struct graph *graph, uint32_t type_number, uint64_t offset,
                          struct buffer *out);
/* The same for the part of a global variable at `address`, such as "server.db". */
bool naming_append_global(const struct graph *graph, uint64_t address, struct buffer *out);

/* Heaps that no process has: of any shape and size, and the same on every run. */
#pragma once

#include "cli/graph/graph.h"
#include "tests/support/results.h"

struct made_heap {
    struct heap_catalog catalog;
    ARRAY(struct heap_block) blocks;
    ARRAY(struct heap_pointer) pointers; /* the blocks' */
};

/* `limit` is at most 2^32. */
uint64_t seeded_below(uint64_t *seed, uint64_t limit);

/* Type 1 is "Widget". */
struct made_heap made_heap_new(void);
/* Returns its address. Blocks lie back to back, as some allocators put them. */
uint64_t made_block(struct made_heap *heap, uint64_t size, uint32_t type, enum reach reach);
/* Adds to any block's pointers, but block by block and by offset. */
void made_pointer(struct made_heap *heap, size_t block, uint64_t offset, uint64_t target);
void made_global(struct made_heap *heap, const char *name, uint64_t target);
/* A live heap with small, large and full blocks, cycles and sharing, under "g0", "g1" and so on. */
struct made_heap made_random_heap(uint64_t seed, size_t blocks, size_t globals);
/* Makes some blocks text, and some pointers point into the middle of their targets. */
void made_add_details(struct made_heap *heap, uint64_t seed);

void made_feed(const struct made_heap *heap, struct heap_consumer consumer);
void made_write(const struct made_heap *heap, const char *path);
/* Both keep the offsets. */
struct graph *made_graph(const struct made_heap *heap);
struct graph *read_graph(const char *path);

/* Runs "hpcmd analyze ARGUMENTS --json", which must succeed. */
json_t *analyzed(const char *arguments);

/* Sums of bytes and blocks, each kept under a pair of numbers. A `struct sums` starts zeroed. */
#pragma once

#include "common/array.h"
#include "common/id_map.h"

struct sum {
    uint32_t owner;
    uint32_t item;
    uint64_t bytes;
    uint64_t blocks;
};

struct sums {
    ARRAY(struct sum) list;
    struct id_map by_key;
    size_t recent;
};

/* Finds or adds a sum. It is valid until the next call, and NULL when memory runs out. */
struct sum *sums_find(struct sums *sums, uint32_t owner, uint32_t item);
/* Adds `blocks` of `size` bytes each. False when memory runs out. */
bool sums_add(struct sums *sums, uint32_t owner, uint32_t item, uint64_t blocks, uint64_t size);
/* Sorts by owner, and then the largest first. sums_find() may not be called afterwards. */
void sums_sort(struct sums *sums);
void sums_free(struct sums *sums);

/* Counts, as the blocks pass, those that are leaked and those that pin free memory. */
#pragma once

#include "protocol/census.h"

/* Starts zeroed but for the first two members. */
struct block_census {
    struct heap_consumer next; /* gets everything too */
    json_t *result; /* at the end: `leaks`, and `survivors` (name, blocks, pinned_bytes) */

    /* Private. */
    const struct heap_catalog *catalog;
    struct census leaked;
    struct census pinning;
    ARRAY(uint64_t) pinned_bytes; /* for each group of `pinning` */
    struct heap_block previous;
    uint64_t previous_pins;
};

struct heap_consumer block_census_consumer(struct block_census *census);
void block_census_free(struct block_census *census);

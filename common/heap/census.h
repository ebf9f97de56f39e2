/* Counts blocks by type and size. Every source and `analyze` share it, so a dump and its process
 * give the same answer.
 */
#pragma once

#include "common/heap/catalog.h"
#include "common/id_map.h"

enum {
    CENSUS_EXAMPLES = 3
};

struct census_group {
    uint64_t size;
    uint32_t type;
    uint64_t blocks[REACH_LEAKED_INDIRECTLY + 1];
    uint64_t examples[CENSUS_EXAMPLES]; /* addresses of leaked blocks, direct ones first */
};

/* Starts zeroed. */
struct census {
    ARRAY(struct census_group) groups;
    struct id_map by_key;
    size_t recent;
    bool failed;
};

/* Does not read the block's pointers. */
void census_add(struct census *census, const struct heap_block *block);
void census_free(struct census *census);

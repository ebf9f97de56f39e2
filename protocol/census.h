/* Counts blocks by type and size, for heap_histogram and leaks. The agent and `analyze` share it,
 * so a dump and its process give the same answer.
 */
#pragma once

#include "common/heap/catalog.h"
#include "common/id_map.h"
#include "protocol/json.h"

/* Beyond this, a list keeps its largest entries and says how much it left out. */
enum {
    CENSUS_MAX_ENTRIES = 5000,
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

/* `types` is indexed by the blocks' type. With `mangled`, a C++ type's entry is marked so. */
struct census_names {
    const struct heap_type *types;
    bool mangled;
};

/* Adds `blocks`, `bytes` and `types`. */
bool census_put_types(const struct census *census, struct census_names names, json_t *result,
                      struct error *err);
/* Adds `leaked_blocks`, `leaked_bytes`, their direct and indirect parts, and `groups`. Where
 * types have frames, a group has `sites`; its blocks without a stack get the likeliest one of their
 * name and size, marked `inferred`. */
bool census_put_leaks(const struct census *census, struct census_names names, json_t *result,
                      struct error *err);
/* Adds `blocks_delta` and `bytes_delta` to the totals and to each of `types`, adds the types that
 * have gone, and orders them by growth. Both results come from census_put_types(). */
bool census_put_growth(json_t *result, const json_t *baseline, struct error *err);

/* "malloc(24)" for a block of no known type. */
void census_append_name(struct buffer *out, const struct heap_type *types, uint32_t type,
                        uint64_t size);

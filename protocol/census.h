/* A census as the result of heap_histogram or leaks. */
#pragma once

#include "common/heap/census.h"
#include "protocol/json.h"

/* Beyond this, a list keeps its largest entries and says how much it left out. */
enum {
    CENSUS_MAX_ENTRIES = 5000
};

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

/* Allocation stacks in the results about a heap's blocks: the member `sites` of an entry. */
#pragma once

#include "common/heap/catalog.h"
#include "protocol/json.h"

enum {
    ORIGIN_LISTED_SITES = 3
};

/* Adds {blocks, bytes, frames} for so many blocks of a type that has frames, and returns it. */
json_t *origin_add(json_t *entry, const struct heap_type *type, uint64_t blocks, uint64_t bytes);

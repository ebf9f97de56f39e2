/* Makes the tree of owners small enough to read, in such a way that it still adds up. */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

enum {
    CUT_USUAL_OWNERS = 1000
};

/* The depth of the first list that the options count: under --under, that of the chosen owner's. */
size_t cut_first_level(const json_t *result);
/* The last depth that the option `depth` leaves, or SIZE_MAX. */
size_t cut_last_level(const json_t *result, const json_t *values);

/* Applies the options `depth` and `top`. Without the former, only the `count` largest owners below
 * the first level stay. What is cut goes into its parent's `own_bytes`; `omitted_owners` and
 * `omitted_owner_bytes` say how much that is, there or in the result itself. */
bool cut_owners(json_t *result, const json_t *values, size_t count, struct error *err);
/* The same for a file, which `top` does not shorten. */
bool cut_owners_for_file(json_t *result, const json_t *values, size_t count, struct error *err);

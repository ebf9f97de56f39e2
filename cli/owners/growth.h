/* What each owner has gained since an earlier dump. Owners match by their paths. */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

/* Adds `bytes_delta` and `blocks_delta` to each of the result's owners, and `entries_delta` where
 * both have `entries`. An owner that only the base has is added with no bytes, and with `gone`. */
bool growth_compare_owners(json_t *result, const json_t *base, struct error *err);
/* After that, adds `owner_growth`: the owners in which the changes lie, by growth, without their
 * `owners`. No byte is in two of them, so their changes add up to that of the tree. One that has
 * `rest` counts only what the others leave of it. None is deeper than the option `depth`. */
bool growth_list_owners(json_t *result, const json_t *values, struct error *err);

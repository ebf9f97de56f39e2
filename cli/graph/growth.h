/* What each holder has gained since an earlier dump. */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

/* Both results have all their holders, from holders_put(). Adds `retained_bytes_delta` and
 * `retained_blocks_delta` to each, and `holder_growth`: those that changed or have gone, by growth.
 * Holders match by kind and name; threads that share a name match in order of size. */
bool growth_put_holders(json_t *result, const json_t *base, struct error *err);

/* A tree of one level, for a result that has `holders` but no `owners`. */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

/* Changes no other result. What several roots share is charged to the first of them. */
bool flat_put_owners(json_t *result, struct error *err);

/* The option --under. */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

/* Given that option among `values`, leaves in `owners` only the owner with its path, and adds
 * `under`. If no owner has the path, those that continue it take its place, or else those
 * that end with it. */
bool under_select(json_t *result, const json_t *values, struct error *err);
/* Fails if `values` has the option `path` and one that only the tree of owners takes. */
bool under_check_options(const json_t *values, struct error *err);

/* The member `modules` of a result that has addresses in it, from which the CLI finds names. */
#pragma once

#include "common/heap/catalog.h"
#include "protocol/json.h"

void modules_put(json_t *result, const struct heap_module *module);
/* False past the last, or for a malformed one. The strings belong to `result`. */
bool modules_get(const json_t *result, size_t index, struct heap_module *module);

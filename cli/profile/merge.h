/* A compiler makes several calls of one line, as when it unrolls a loop. To a reader they are one
 * site. */
#pragma once

#include "protocol/json.h"

/* Adds up those of result["sites"] whose resolved stacks have the same source lines. Frames without
 * a line must have the same address. */
bool merge_sites(json_t *result, struct error *err);

#pragma once

#include "protocol/json.h"

/* Adds `process`, the base name that the program was started by, if it is known. */
void program_put_name(json_t *result);

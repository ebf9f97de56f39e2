/* What a profile says of the native memory that Java's objects hold. */
#pragma once

#include "protocol/json.h"

/* Adds a note if the resolved stacks show zlib streams or direct buffers. */
void java_put_note(json_t *result);

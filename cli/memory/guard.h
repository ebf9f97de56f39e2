/* Keeps hpcmd within its memory limit, which under "docker exec" is the host's too. Once the guard
 * is on, common/memory.h and jansson refuse what would leave the host less than a reserve.
 */
#pragma once

#include <stdint.h>

#include "common/error.h"
#include "common/memory.h"

/* Call it before any JSON value is made. */
void memory_start_guard(void);
/* Leaves this much more to others, until the next call. */
void memory_set_aside(uint64_t bytes);
/* What hpcmd may still take, by the kernel's figures of this moment. */
uint64_t memory_room(void);
/* jansson drops a value in silence when it gets no memory. This fails if that has happened since
 * the last call, so ask before a result goes out. */
bool memory_check_json(struct error *err);

/* Records the blocks of the mimalloc inside Apache Arrow's library. mimalloc has no hooks, and
 * fills its arenas without a call, but Arrow reaches it only through the virtual functions of one
 * arrow::MemoryPool. Their table is data, and is redirected as an import table is.
 * Linux only. Both run as errands.
 */
#pragma once

#include "agent/allocators/copies.h"

/* False if the copy's module is not such a library. One library of a process can be hooked. */
bool arrow_hooks_install(const struct copy *copy);
void arrow_hooks_remove(void);

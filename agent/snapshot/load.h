/* The agent's heap_load(): by a walk of the allocator, or else from the profiler's record. */
#pragma once

#include "common/error.h"

/* Fails unless the blocks can be listed. Call it just before the snapshot is taken. */
bool heap_prepare(struct error *err);

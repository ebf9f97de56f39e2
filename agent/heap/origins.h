/* Where the profiler saw a snapshot's blocks being allocated. */
#pragma once

#include "agent/host/image.h"

/* The id of the block's stack; 0 if it is no sample, or the profiler is not running. */
uint32_t origins_site_of(uint64_t address);
/* Adds that stack's frames to `type`. One in a module that has since been unloaded gets an
 * address that no module has, rather than the name of what lies there now. */
bool origins_add_frames(const struct image *image, uint32_t site, struct heap_type *type);

/* Tells an allocator's own calls of mmap() from those of the program that it is linked into. */
#pragma once

#include "agent/track/profiler.h"

/* Zeroes the totals of the sites at which an allocator whose blocks are recorded took its pages,
 * or its memory would show twice. False when out of memory. */
bool heap_pages_drop(const struct sampler_state *state, struct site_totals *totals, uint32_t count);

/* The blocks of an allocator that cannot be walked, as far as the profiler has recorded them. */
#pragma once

#include "common/allocators/allocator.h"

/* Fails unless there is a record that can be trusted. */
bool tracked_exists(struct error *err);
/* In the host, just before the snapshot. */
void tracked_prepare(void);
/* In the snapshot. The visitor is told of no memory that the allocator owns. Instead `covered`
 * gets what the blocks occupy, by address. */
bool tracked_walk(const struct image *image, const struct heap_visitor *visitor,
                  range_list *covered, struct walk_totals *totals, struct error *err);
/* "tracked" or "sampled". */
const char *tracked_coverage(void);
/* False if the allocator does not tell how much is in use, or tells of less than `bytes`. */
bool tracked_percent(uint64_t bytes, double *percent);
/* Says how much of the heap these blocks are. */
void tracked_note(struct image *image, uint64_t blocks, uint64_t bytes);

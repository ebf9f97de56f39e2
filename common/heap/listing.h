/* Puts the blocks of each heap of a process into one index. heap_load() calls heap_open(), lists
 * the heap that serves malloc(), and then calls listing_complete().
 */
#pragma once

#include "common/allocators/walker.h"
#include "common/heap/heap.h"

/* Lists the heap that serves malloc() by a walker, for an allocator that has no `walk`. */
enum walk_outcome listing_walk_serving(struct heap *heap, struct error *err);
/* Lists every other heap that a walker finds, and finds the roots. */
bool listing_complete(struct heap *heap, struct error *err);
/* Says which heaps are not listed, and why. */
void listing_note_unlisted(const struct heap *heap);

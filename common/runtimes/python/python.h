/* CPython 3.9 to 3.14 in an image: pymalloc's pools as one more heap, and the objects in all heaps.
 * It reads only memory and exported symbols, and trusts nothing that it reads.
 */
#pragma once

#include "common/allocators/walker.h"
#include "common/heap/heap.h"

/* Adds the pools of each interpreter's module to the heaps that are yet to be listed. */
void python_find_heaps(struct coverage *coverage, const struct image *image);
/* The walker for such a heap; NULL for any other allocator. */
const struct walker *python_walker(const char *allocator);

/* For a heap that has all its blocks and roots. If it has Python's objects, this gives it `layouts`
 * and a root for each variable, and withdraws the objects that rest on free lists. */
bool python_read_objects(struct heap *heap, struct error *err);

/* Tells what malloc's free lists left in a recycled block from the program's own pointers.
 *
 * glibc's links point to a chunk's header, which is also the last word of the block before it. So
 * do the links of an intrusive list whose link comes last.
 */
#pragma once

#include "common/heap/index.h"

/* The word at `at`, in `holder`, points to the last word of a block. True only if what surrounds
 * it has the shape of a free chunk, and not that of a program's list or array. */
bool links_looks_stale(struct block_index *index, struct block_ref holder, uint64_t at);

/* Lets a snapshot read the pages of shared memory that hold something, and no others.
 *
 * fork() does not copy the page tables of such memory, so the child's pagemap shows none of it. And
 * to read a page that nobody has touched would allocate it for as long as the memory exists.
 */
#pragma once

#include "common/heap/image.h"
#include "common/heap/peek.h"

/* Starts zeroed. */
struct shared_memory {
    ARRAY(struct range) mapped; /* by address: what the host has in its own page tables */
};

/* In the host, before the pause. Call shared_memory_free() whatever the result. */
bool shared_memory_gather(struct shared_memory *shared, const struct maps *smaps,
                          struct error *err);
/* In the snapshot, before its map is read. Notes in `image` what may be missed. */
bool shared_memory_expose(const struct shared_memory *shared, const struct maps *smaps,
                          struct image *image, struct error *err);
void shared_memory_free(struct shared_memory *shared);

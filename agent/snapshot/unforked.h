/* Memory that is marked MADV_DONTFORK, as all of V8's heap is, is missing in a snapshot. Its
 * pointers are read from the running host instead, a moment after the snapshot was taken. So are
 * those in memory that the image lists as wiped.
 */
#pragma once

#include "common/heap/roots.h"

/* Adds one root for all such memory, if it points to any block. Call it before heap_mark(). */
bool unforked_add_root(struct image *image, struct block_index *index, root_list *roots,
                       struct error *err);

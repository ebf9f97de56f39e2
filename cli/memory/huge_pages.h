/* Memory for arrays that are read all over. On a large heap, most of the time would otherwise go to
 * translating addresses. memory_free() releases it.
 */
#pragma once

#include <stddef.h>

/* Zeroed, or NULL. */
void *huge_pages_alloc(size_t count, size_t item_size);
/* Moves the `count` items of an ARRAY to such memory, if there is any, with room for `more`. */
void huge_pages_move(void *items_pointer, size_t *capacity, size_t count, size_t more,
                     size_t item_size);

/* Memory for arrays that are read all over. On a large heap, much of the time would otherwise go to
 * translating addresses. memory_free() releases it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns zeroed memory, or NULL. */
void *huge_pages_alloc(size_t count, size_t item_size);

/* For an ARRAY that has stopped growing: leaves it room for just `more` items, and moves it to huge
 * pages without a second copy. False when memory runs out; the array is then unchanged. */
#define HUGE_PAGES_FIT(array, more)                                                                \
    huge_pages_fit(&(array)->items, &(array)->capacity, (array)->count + (more),                   \
                   sizeof *(array)->items)
bool huge_pages_fit(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

/* Each platform provides this. It is only advice: without huge pages the memory serves as well. */
void huge_pages_advise(void *block, size_t size, bool is_filled);

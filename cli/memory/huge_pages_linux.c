#include "cli/memory/huge_pages.h"

#include <string.h>
#include <sys/mman.h>

#include "common/array.h"
#include "common/units.h"

#define HUGE_PAGE_BYTES (2 * MIB)

void *huge_pages_alloc(size_t count, size_t item_size)
{
    size_t size = count * item_size;
    char *block = memory_alloc(size);
    size_t skipped = align_up((uintptr_t)block, HUGE_PAGE_BYTES) - (uintptr_t)block;
    if (block != NULL && size >= skipped + HUGE_PAGE_BYTES) {
        /* Only advice: without huge pages the memory serves as well. */
        madvise(block + skipped, align_down(size - skipped, HUGE_PAGE_BYTES), MADV_HUGEPAGE);
    }
    return block;
}

void huge_pages_move(void *items_pointer, size_t *capacity, size_t count, size_t more,
                     size_t item_size)
{
    void *copy = count > 0 ? huge_pages_alloc(count + more, item_size) : NULL;
    if (copy != NULL) {
        void *items = NULL;
        memcpy(&items, items_pointer, sizeof items);
        memcpy(copy, items, count * item_size);
        memory_free(items);
        memcpy(items_pointer, &copy, sizeof copy);
        *capacity = count + more;
    }
}

#include "cli/memory/huge_pages.h"

#include <string.h>

#include "common/memory.h"

void *huge_pages_alloc(size_t count, size_t item_size)
{
    void *block = memory_alloc(count * item_size);
    if (block != NULL) {
        huge_pages_advise(block, count * item_size, false);
    }
    return block;
}

bool huge_pages_fit(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
    void *items = NULL;
    memcpy(&items, items_pointer, sizeof items);
    items = memory_resize(items, wanted * item_size);
    if (items == NULL) {
        return false;
    }
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    huge_pages_advise(items, wanted * item_size, true);
    return true;
}

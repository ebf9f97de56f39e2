/* Large pages take a privilege that hardly any account has, so this is ordinary memory. */
#include "cli/memory/huge_pages.h"

#include "common/memory.h"

void *huge_pages_alloc(size_t count, size_t item_size)
{
    return memory_alloc(count * item_size);
}

void huge_pages_move(void *items_pointer, size_t *capacity, size_t count, size_t more,
                     size_t item_size)
{
    (void)items_pointer;
    (void)capacity;
    (void)count;
    (void)more;
    (void)item_size;
}

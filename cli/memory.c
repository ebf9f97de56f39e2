#include "common/memory.h"

#include <stdlib.h>

void *memory_alloc(size_t size)
{
    return calloc(1, size > 0 ? size : 1);
}

void *memory_resize(void *block, size_t size)
{
    return realloc(block, size);
}

void memory_free(void *block)
{
    free(block);
}

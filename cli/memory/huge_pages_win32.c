#include "cli/memory/huge_pages.h"

/* Large pages take a privilege that hardly any account has, so the memory stays ordinary. */
void huge_pages_advise(void *block, size_t size, bool is_filled)
{
    (void)block;
    (void)size;
    (void)is_filled;
}

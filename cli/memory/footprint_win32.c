#include "cli/memory/footprint.h"

#include <malloc.h>

/* Windows kills nobody for memory; it refuses the request. */
void footprint_offer_as_victim(void)
{
}

/* Its limits count what is committed, written or not. */
uint64_t footprint_untouched_bytes(void)
{
    return 0;
}

size_t footprint_of_block(void *block)
{
    return block != NULL ? _msize(block) : 0;
}

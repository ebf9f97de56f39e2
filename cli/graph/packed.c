#include "cli/graph/packed.h"

#include "cli/memory/huge_pages.h"

bool packed_make_room(struct packed *packed, uint32_t number)
{
    uint32_t width = packed->width;
    uint32_t mask = packed->mask;
    for (; number > mask; width++) {
        mask = mask << 8 | UINT8_MAX;
    }
    if (!ARRAY_RESERVE(&packed->bytes, packed->count * width + sizeof number)) {
        return false;
    }
    /* The last number moves first, so that none is overwritten before it has moved. */
    for (size_t i = width > packed->width ? packed->count : 0; i-- > 0;) {
        uint32_t moved = packed_get(packed, i);
        memcpy(packed->bytes.items + i * width, &moved, width);
    }
    packed->width = width;
    packed->mask = mask;
    return true;
}

bool packed_close(struct packed *packed)
{
    return HUGE_PAGES_FIT(&packed->bytes, packed->count * packed->width + sizeof(uint32_t));
}

void packed_free(struct packed *packed)
{
    ARRAY_FREE(&packed->bytes);
    *packed = (struct packed){0};
}

#include "cli/graph/packed.h"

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

void packed_free(struct packed *packed)
{
    ARRAY_FREE(&packed->bytes);
    *packed = (struct packed){0};
}

bool column_add_part(struct column *column)
{
    if (column->parts.count > 0) {
        struct packed *full = &column->parts.items[column->parts.count - 1];
        size_t size = full->count * full->width + sizeof(uint32_t);
        uint8_t *bytes = memory_resize(full->bytes.items, size);
        full->bytes.items = bytes != NULL ? bytes : full->bytes.items;
        full->bytes.capacity = size;
    }
    return ARRAY_PUSH(&column->parts, (struct packed){0});
}

void column_free(struct column *column)
{
    for (size_t i = 0; i < column->parts.count; i++) {
        packed_free(&column->parts.items[i]);
    }
    ARRAY_FREE(&column->parts);
    column->count = 0;
}

#include "cli/graph/column.h"

#include "cli/memory/huge_pages.h"

bool column_end_part(struct column *column)
{
    struct packed *last = &column->last;
    size_t size = last->count * last->width;
    if (!ARRAY_PUSH(&column->parts,
                    (struct column_part){column->bytes.count, last->width, last->mask}) ||
        !ARRAY_RESERVE(&column->bytes, column->bytes.count + size)) {
        return false;
    }
    if (size > 0) {
        memcpy(column->bytes.items + column->bytes.count, last->bytes.items, size);
    }
    column->bytes.count += size;
    packed_free(last);
    return true;
}

/* Reading a number loads a whole word, so the last one needs padding. */
bool column_close(struct column *column)
{
    return column_end_part(column) && HUGE_PAGES_FIT(&column->bytes, sizeof(uint32_t));
}

void column_free(struct column *column)
{
    ARRAY_FREE(&column->bytes);
    ARRAY_FREE(&column->parts);
    packed_free(&column->last);
    column->count = 0;
}

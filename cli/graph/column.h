/* Numbers that are packed in parts, so that a few large ones widen only their neighbours. A column
 * starts zeroed, is filled, and can be read once it is closed.
 */
#pragma once

#include "cli/graph/packed.h"

enum {
    COLUMN_PART_NUMBERS = 1 << 14
};

struct column_part {
    uint64_t start; /* in `bytes` */
    uint32_t width;
    uint32_t mask;
};

struct column {
    ARRAY(uint8_t) bytes;
    ARRAY(struct column_part) parts;
    struct packed last; /* the part that is being filled */
    size_t count;
};

/* When memory runs out these return false, and the column may only be freed. */
bool column_end_part(struct column *column);
bool column_close(struct column *column);

static inline bool column_push(struct column *column, uint32_t number)
{
    return packed_push(&column->last, number) &&
           (++column->count % COLUMN_PART_NUMBERS != 0 || column_end_part(column));
}

void column_free(struct column *column);

static inline const uint8_t *column_place(const struct column *column, size_t index)
{
    const struct column_part *part = &column->parts.items[index / COLUMN_PART_NUMBERS];
    return column->bytes.items + part->start + index % COLUMN_PART_NUMBERS * part->width;
}

static inline uint32_t column_get(const struct column *column, size_t index)
{
    uint32_t word = 0;
    memcpy(&word, column_place(column, index), sizeof word);
    return word & column->parts.items[index / COLUMN_PART_NUMBERS].mask;
}

/* gcc takes a function that only prefetches for one without effect, and drops the call. */
__attribute__((always_inline)) static inline void column_prefetch(const struct column *column,
                                                                  size_t index)
{
    if (index < column->count) {
        __builtin_prefetch(column_place(column, index));
    }
}

/* An array of numbers in which each takes only as many bytes as the largest needs, from none to
 * four. It starts zeroed.
 */
#pragma once

#include <string.h>

#include "common/array.h"

struct packed {
    ARRAY(uint8_t) bytes; /* little-endian, with room to read a whole uint32_t at any number */
    size_t count;
    uint32_t width;
    uint32_t mask;
};

/* Makes room for one more number, as large as `number`. False when memory runs out. */
bool packed_make_room(struct packed *packed, uint32_t number);
void packed_free(struct packed *packed);

static inline uint32_t packed_get(const struct packed *packed, size_t index)
{
    uint32_t word = 0;
    memcpy(&word, packed->bytes.items + index * packed->width, sizeof word);
    return word & packed->mask;
}

/* False when memory runs out; the numbers are then unchanged. */
static inline bool packed_push(struct packed *packed, uint32_t number)
{
    if ((number > packed->mask ||
         packed->count * packed->width + sizeof number > packed->bytes.capacity) &&
        !packed_make_room(packed, number)) {
        return false;
    }
    memcpy(packed->bytes.items + packed->count++ * packed->width, &number, sizeof number);
    return true;
}

/* Changes a number. False when memory runs out. */
static inline bool packed_set(struct packed *packed, size_t index, uint32_t number)
{
    if (number > packed->mask && !packed_make_room(packed, number)) {
        return false;
    }
    uint8_t *at = packed->bytes.items + index * packed->width;
    for (uint32_t i = 0; i < packed->width; i++) {
        at[i] = (uint8_t)(number >> 8 * i);
    }
    return true;
}

enum {
    COLUMN_PART_NUMBERS = 1 << 14
};

/* Packed arrays in a row, so that a few large numbers widen only their neighbours. */
struct column {
    ARRAY(struct packed) parts;
    size_t count;
};

bool column_add_part(struct column *column);
void column_free(struct column *column);

static inline uint32_t column_get(const struct column *column, size_t index)
{
    return packed_get(&column->parts.items[index / COLUMN_PART_NUMBERS],
                      index % COLUMN_PART_NUMBERS);
}

static inline void column_prefetch(const struct column *column, size_t index)
{
    if (index < column->count) {
        const struct packed *part = &column->parts.items[index / COLUMN_PART_NUMBERS];
        __builtin_prefetch(part->bytes.items + index % COLUMN_PART_NUMBERS * part->width);
    }
}

/* False when memory runs out; the column may then only be freed. */
static inline bool column_push(struct column *column, uint32_t number)
{
    return (column->count++ % COLUMN_PART_NUMBERS != 0 || column_add_part(column)) &&
           packed_push(&column->parts.items[column->parts.count - 1], number);
}

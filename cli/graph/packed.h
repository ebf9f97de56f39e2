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
/* Moves the numbers to huge pages, once all are there. False when memory runs out. */
bool packed_close(struct packed *packed);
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

/* Unsigned LEB128 numbers. The distance between two random blocks takes four to six bytes, and a
 * loop over them would be mispredicted, so up to eight are handled at once in a word.
 */
#pragma once

#include <stdint.h>
#include <string.h>

enum {
    LEB128_MAX_BYTES = 10
};

#define LEB128_MORE_BITS UINT64_C(0x8080808080808080)

/* Returns the number's end, but may write to all of LEB128_MAX_BYTES. */
static inline uint8_t *leb128_put(uint8_t *at, uint64_t number)
{
    if (number < 0x80) {
        *at = (uint8_t)number;
        return at + 1;
    }
    for (; number >> 56 != 0; number >>= 7) {
        *at++ = (uint8_t)(number | 0x80);
    }
    uint64_t word = (number & 0xfffffff) | (number >> 28) << 32;
    word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x0fffc0000fffc000)) << 2;
    word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x3f803f803f803f80)) << 1;
    unsigned last = (63 - (unsigned)__builtin_clzll(word)) / 8;
    word |= LEB128_MORE_BITS & ((UINT64_C(1) << 8 * last) - 1);
    memcpy(at, &word, sizeof word);
    return at + last + 1;
}

/* Returns the number's end, but may read all of LEB128_MAX_BYTES. NULL if it is longer. */
static inline const uint8_t *leb128_get(const uint8_t *at, uint64_t *number)
{
    if (*at < 0x80) {
        *number = *at;
        return at + 1;
    }
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    uint64_t ends = ~word & LEB128_MORE_BITS;
    word &= ends ^ (ends - 1);
    word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
    word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
    *number = (word & 0xfffffff) | (word >> 32) << 28;
    if (ends != 0) {
        return at + __builtin_ctzll(ends) / 8 + 1;
    }
    for (unsigned i = sizeof word; i < LEB128_MAX_BYTES; i++) {
        *number |= (uint64_t)(at[i] & 0x7f) << 7 * i;
        if (at[i] < 0x80) {
            return at + i + 1;
        }
    }
    return NULL;
}

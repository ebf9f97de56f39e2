/* The pointers in a source's small blocks, gathered in one pass. Marking visits blocks in no order,
 * and would otherwise make a system call for each. It takes 6 bytes a pointer and 3% of the heap.
 */
#pragma once

#include <stddef.h>
#include <string.h>

#include "common/range.h"

enum {
    SHADOW_GROUP_BYTES = 64 * sizeof(uint64_t),
    SHADOW_VALUE_BYTES = 6
};

struct shadow_group {
    uint64_t pointers; /* a bit for each word */
    const unsigned char *values;
};

struct shadow_part {
    struct range range;
    const struct shadow_group *groups;
};

struct block_index;

/* For the inline functions only. */
extern struct shadow_part shadow_recent;
bool shadow_find_part(uint64_t address);

/* What finds no memory is left out, and is then read from the source. */
void shadow_build(struct block_index *index);
void shadow_free(void);

/* NULL if the address is not in the shadow. */
static inline const struct shadow_group *shadow_group_of(uint64_t address)
{
    return range_holds(shadow_recent.range, address) || shadow_find_part(address)
               ? &shadow_recent.groups[(address - shadow_recent.range.start) / SHADOW_GROUP_BYTES]
               : NULL;
}

/* The baseline of x86-64 has no instruction for it, and libgcc's function is slower. */
static inline uint64_t shadow_count_bits(uint64_t bits)
{
    bits -= bits >> 1 & UINT64_C(0x5555555555555555);
    bits = (bits & UINT64_C(0x3333333333333333)) + (bits >> 2 & UINT64_C(0x3333333333333333));
    return ((bits + (bits >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f)) * UINT64_C(0x0101010101010101) >>
           56;
}

static inline uint64_t shadow_word(const struct shadow_group *group, uint64_t address)
{
    uint64_t mask = UINT64_C(1) << address / sizeof(uint64_t) % 64;
    if ((group->pointers & mask) == 0) {
        return 0;
    }
    uint64_t word = 0;
    memcpy(&word,
           group->values + shadow_count_bits(group->pointers & (mask - 1)) * SHADOW_VALUE_BYTES,
           sizeof word);
    return word << 16 >> 16;
}

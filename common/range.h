/* Ranges of addresses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/array.h"

struct range {
    uint64_t start;
    uint64_t end;
};

typedef ARRAY(struct range) range_list;
typedef ARRAY(uint64_t) address_list;

static inline bool range_holds(struct range range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

/* Sorts them, and joins those that touch or overlap. */
void ranges_merge(range_list *ranges);
/* These two are for merged ranges. */
bool ranges_hold(const range_list *ranges, uint64_t address);
/* Takes the next part that is in none of the ranges off `rest`. */
bool ranges_next_gap(const range_list *ranges, struct range *rest, struct range *gap);

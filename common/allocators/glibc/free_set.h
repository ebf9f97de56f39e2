/* The addresses that an arena's free chunks cover: a bit for each 16 bytes near any of them. */
#pragma once

#include "common/array.h"
#include "common/heap/peek.h"
#include "common/id_map.h"

/* Starts zeroed. */
struct free_set {
    struct id_map windows;
    ARRAY(uint64_t) words;
    bool failed; /* it ran out of memory */
};

/* Returns how many of the bytes were not in the set yet. */
uint64_t free_set_add(struct free_set *set, struct range range);
/* Each run of adjoining bytes, by address. False when out of memory. */
bool free_set_each_run(const struct free_set *set, void (*visit)(void *context, struct range run),
                       void *context);
void free_set_free(struct free_set *set);

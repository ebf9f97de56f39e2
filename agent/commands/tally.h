/* The census of a snapshot, for the commands that count blocks. */
#pragma once

#include "agent/heap/heap.h"
#include "agent/heap/types.h"
#include "protocol/census.h"

struct tally {
    struct heap heap;
    struct type_table types;
    struct census census;
};

/* With `only_leaks` it marks the heap and counts what is lost; else it counts all as live. */
bool tally_take(struct tally *tally, struct image *image, bool only_leaks,
                struct census_names *names, struct error *err);

/* Books each reachable block to one account: a holder's, or that of a type of shared blocks. */
#pragma once

#include "cli/analyze/parts.h"

struct account {
    struct holder holder;
    uint64_t bytes;
    uint64_t blocks;
};

struct accounts {
    ARRAY(struct account) list; /* the graph's holders come first, in their order */
    uint32_t *of;               /* by the numbers of graph->dominators */
};

/* False when out of memory. Call accounts_free() whatever the result. */
bool accounts_settle(struct accounts *accounts, struct graph *graph);
void accounts_free(struct accounts *accounts);

/* Sums by a pair of numbers. It starts zeroed. */
struct tally {
    uint32_t owner;
    uint32_t item;
    uint64_t bytes;
    uint64_t blocks;
};

struct tallies {
    ARRAY(struct tally) list;
    struct id_map by_key;
    size_t recent;
};

/* Valid until the next call; NULL when out of memory. */
struct tally *tallies_find(struct tallies *tallies, uint32_t owner, uint32_t item);
/* By owner, then largest first. Nothing can be found afterwards. */
void tallies_sort(struct tallies *tallies);
void tallies_free(struct tallies *tallies);

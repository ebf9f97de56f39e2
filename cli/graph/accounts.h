/* Books each reachable block to one account: a holder's, or that of a type of shared blocks. */
#pragma once

#include "cli/graph/parts.h"
#include "cli/graph/sums.h"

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

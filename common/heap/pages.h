/* Which pages hold anything. Reading the others would cost time and page tables for nothing. */
#pragma once

#include "common/heap/peek.h"

enum {
    PAGES_WINDOW = 1024
};

struct pages {
    bool looks_ahead; /* set it for many short ranges in ascending order */
    bool with_swapped;
    bool has_swap;
    bool by_mincore;
    int pagemap;
    struct range window; /* what it has beyond the pages of `present` is empty */
    unsigned char present[PAGES_WINDOW];
};

/* The agent and the CLI each define the first three.
 * `with_swapped` counts swapped pages too; where those cannot be told, it counts all pages. */
void pages_open(struct pages *pages, bool with_swapped);
void pages_close(struct pages *pages);
/* Linux only. Fills the window, from the page of `address` on. */
void pages_load_window(struct pages *pages, uint64_t address, uint64_t end);
/* The agent on Linux only. Whether pages that hold nothing may count as present. */
bool pages_may_guess(const struct pages *pages);

/* Takes the next run of present pages off `rest`, at most `limit` bytes of it. */
bool pages_next_run(struct pages *pages, struct range *rest, uint64_t limit, struct range *run);

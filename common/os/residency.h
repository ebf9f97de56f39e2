/* Which pages of the inspected process's private, anonymous memory count in its RSS.
 *
 * pages.h tells which pages are worth reading, and errs on the side of yes. This is for figures: a
 * page that was only read shows the kernel's page of zeros, and is in no process's RSS.
 */
#pragma once

#include <sys/types.h>

#include "common/heap/pages.h"
#include "common/os/maps.h"

enum residency_method {
    RESIDENCY_BY_NODE,    /* move_pages(), which is exact */
    RESIDENCY_BY_PAGEMAP, /* exact unless a mapping has both zero pages and shared ones */
    RESIDENCY_BY_MINCORE, /* exact unless a mapping has zero pages */
    RESIDENCY_UNKNOWN,
};

struct residency {
    bool looks_ahead; /* set it for many short ranges in ascending order */

    /* Private. */
    enum residency_method method;
    pid_t pid;
    const struct maps *smaps;
    struct maps own_smaps;
    int pagemap;
    const struct mapping *mapping; /* the one that was last compared with the kernel's figure */
    bool counts_shared;
    uint64_t doubtful_bytes;
    struct range window;
    unsigned char resident[PAGES_WINDOW];
};

/* `smaps` is a recent reading of the process's own, and must outlast `residency`. Given NULL, it is
 * read only if it is needed, and hugetlb pages may then count. */
void residency_open(struct residency *residency, const struct maps *smaps);
void residency_close(struct residency *residency);

uint64_t residency_count_bytes(struct residency *residency, struct range range);
bool residency_sees_swap(const struct residency *residency);
/* For a range of whole pages, if it sees swap. */
uint64_t residency_count_swapped(const struct residency *residency, struct range range);
/* False if the counts so far may be wrong by more than 1 MiB and 2% of `counted_bytes`. They must
 * then be left out. */
bool residency_is_sure(const struct residency *residency, uint64_t counted_bytes);

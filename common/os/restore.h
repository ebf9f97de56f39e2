/* Puts back what a snapshot has changed in the host's page tables.
 *
 * A write to a transparent huge page that a snapshot shares splits it, and every private page is
 * left write-protected, even a locked one. There is one plan for the process. Whoever has the
 * snapshot may call in; while there is none, whoever has the handlers' lock.
 */
#pragma once

#include "common/os/maps.h"

struct restoration {
    uint64_t split_bytes; /* of huge pages */
    uint64_t lost_bytes;  /* of those, which stay split */
    uint64_t locked_bytes;
    uint64_t protected_bytes; /* of `locked_bytes` */
};

static inline bool restore_is_locked_and_copied(const struct mapping *mapping)
{
    return mapping->is_locked && mapping->writable && !mapping->shared && !mapping->is_unforked &&
           !mapping->is_wiped_on_fork;
}

/* Before the snapshot. What is still owed from the last one stays in the plan. */
bool restore_plan(const struct maps *smaps, struct error *err);
/* After the child has gone. Works for about a millisecond, and returns false when all is done. */
bool restore_step(void);
/* What the finished steps did and could not do. */
struct restoration restore_get_outcome(void);
void restore_abandon(void);
/* In a forked child. */
void restore_forget(void);

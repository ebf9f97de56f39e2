/* Private hugetlb pages, which a snapshot shares with the host.
 *
 * The host's next write to one needs another page from the kernel's pool. If the pool or the cgroup
 * has none, the owner of the mapping's reservation takes the page away from the snapshot, and any
 * other process gets SIGBUS. See hugetlb_wp() in the kernel's mm/hugetlb.c.
 */
#pragma once

#include "common/os/maps.h"

/* In the host. Fails unless it is sure to own the reservations of all such pages. */
bool hugetlb_admit(const struct maps *smaps, struct error *err);
/* In the snapshot, with the host's smaps, which must stay. */
void hugetlb_remember(const struct maps *smaps);
/* In the snapshot: what the host has taken away so far. */
uint64_t hugetlb_lost_bytes(void);

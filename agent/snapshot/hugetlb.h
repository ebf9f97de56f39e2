/* Private hugetlb pages that the host takes away from a snapshot; see common/os/admission.h. */
#pragma once

#include "common/os/maps.h"

/* In the snapshot, with the host's smaps, which must stay. */
void hugetlb_remember(const struct maps *smaps);
/* In the snapshot: what the host has taken away so far. */
uint64_t hugetlb_lost_bytes(void);

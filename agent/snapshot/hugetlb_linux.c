#include "agent/snapshot/hugetlb.h"

#include "common/os/admission.h"
#include "common/os/proc.h"

static const struct maps *before;

void hugetlb_remember(const struct maps *smaps)
{
    before = smaps;
}

uint64_t hugetlb_lost_bytes(void)
{
    return before != NULL ? admission_count_lost_hugetlb(PROC_SELF, before) : 0;
}

#include "agent/snapshot/hugetlb.h"

#include <stdlib.h>

#include "common/os/proc.h"
#include "common/units.h"

enum {
    STAT_FLAGS = 9,
    FORKED_WITHOUT_EXEC = 0x40 /* PF_FORKNOEXEC */
};

static const struct maps *before;

static uint64_t count_copied_bytes(const struct mapping *mapping)
{
    return mapping->shared || mapping->is_unforked ? 0 : mapping->hugetlb_bytes;
}

/* Every thread but the first has that flag, so the process's own file is read. */
static bool may_have_inherited(void)
{
    struct buffer stat = {0};
    bool is_forked =
        !proc_read(&stat, "/proc/self/stat") ||
        (strtoull(proc_stat_field(stat.data, STAT_FLAGS), NULL, 10) & FORKED_WITHOUT_EXEC) != 0;
    buffer_free(&stat);
    return is_forked;
}

bool hugetlb_admit(const struct maps *smaps, struct error *err)
{
    uint64_t all_bytes = 0;
    uint64_t unreserved_bytes = 0;
    for (size_t i = 0; i < smaps->list.count; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        all_bytes += count_copied_bytes(mapping);
        unreserved_bytes += mapping->is_unreserved ? count_copied_bytes(mapping) : 0;
    }
    uint64_t bytes = all_bytes > 0 && may_have_inherited() ? all_bytes : unreserved_bytes;
    if (bytes == 0) {
        return true;
    }
    error_set(err, ERROR_UNSUPPORTED,
              "the process has %s of private hugetlb pages that it may not have reserved, and a "
              "write to one during a snapshot ends it with SIGBUS unless another is free",
              units_bytes(bytes).text);
    return error_hint(err, "if the pool (HugePages_Free less HugePages_Rsvd in /proc/meminfo) and "
                           "the cgroup have as much again, use --force");
}

void hugetlb_remember(const struct maps *smaps)
{
    for (size_t i = 0; i < smaps->list.count; i++) {
        before = count_copied_bytes(&smaps->list.items[i]) > 0 ? smaps : before;
    }
}

uint64_t hugetlb_lost_bytes(void)
{
    struct maps now = {0};
    struct error ignored;
    uint64_t bytes = 0;
    bool is_read = before != NULL && maps_read(&now, PROC_SELF, "smaps", &ignored);
    for (size_t i = 0; is_read && i < now.list.count; i++) {
        const struct mapping *mapping = &now.list.items[i];
        const struct mapping *earlier = maps_find(before, mapping->start);
        uint64_t had = earlier != NULL && mapping->is_hugetlb ? count_copied_bytes(earlier) : 0;
        bytes += had - min_u64(mapping->hugetlb_bytes, had);
    }
    maps_free(&now);
    return bytes;
}

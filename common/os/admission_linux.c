#include "common/os/admission.h"

#include <stdlib.h>

#include "common/os/proc.h"
#include "common/os/restore.h"
#include "common/units.h"

enum {
    STAT_FLAGS = 9,
    FORKED_WITHOUT_EXEC = 0x40, /* PF_FORKNOEXEC */
    MIN_COPY_LIMIT_S = 2,
    DEFAULT_COPY_LIMIT_S = 30,
    /* A few pages that are locked for the secrets in them do not make a process a locked one. */
    MAX_LOCKED_BYTES = 1024 * 1024
};

/* A snapshot needs room for the child's page tables and index, and for copies of the pages that the
 * host writes meanwhile. */
bool admission_check(const char *folder, uint64_t room_bytes, uint64_t *least_room_bytes,
                     struct error *err)
{
    struct buffer status = {0};
    if (!proc_read(&status, "%s/status", folder)) {
        buffer_free(&status);
        return error_errno(err, ERROR_FAILED, "cannot read %s/status", folder);
    }
    uint64_t anonymous =
        min_u64(proc_number(status.data, "RssAnon"), proc_number(status.data, "VmRSS"));
    uint64_t needed = proc_number(status.data, "VmPTE") + anonymous / 4 + 8 * MIB;
    buffer_free(&status);
    *least_room_bytes = min_u64(needed / 2, 128 * MIB);
    if (room_bytes >= needed) {
        return true;
    }
    error_set(err, ERROR_NO_MEMORY,
              "a snapshot needs about %s, and the memory limit leaves only %s",
              units_bytes(needed).text, units_bytes(room_bytes).text);
    return error_hint(
        err, "trim first, raise the limit, or accept the risk of an OOM kill with --force");
}

bool admission_check_room(uint64_t room_bytes, uint64_t least_room_bytes, struct error *err)
{
    if (room_bytes >= least_room_bytes) {
        return true;
    }
    error_set(err, ERROR_NO_MEMORY,
              "the snapshot was given up, because the memory limit leaves only %s",
              units_bytes(room_bytes).text);
    return error_hint(err, "try when the process writes less, raise the limit, or accept the risk "
                           "of an OOM kill with --force");
}

/* A process locks its memory so that it never takes a page fault. */
bool admission_check_locked(const struct maps *smaps, bool locks_all, struct error *err)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < smaps->list.count; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        bytes += restore_is_locked_and_copied(mapping) ? mapping->rss_bytes : 0;
    }
    if (bytes <= MAX_LOCKED_BYTES && !locks_all) {
        return true;
    }
    error_set(err, ERROR_UNSUPPORTED,
              "the process has locked its memory (%s), and a snapshot would make it take a page "
              "fault for each page that it writes meanwhile",
              units_bytes(bytes).text);
    return error_hint(err, "if it can bear the pause and the faults, use --force");
}

/* Copying takes about 12 ms for each MiB of page tables, and this allows ten times that. Reading
 * smaps has walked the same tables, so its time tells of a slow or emulated machine. */
unsigned admission_copy_limit_s(const char *folder, double smaps_ms)
{
    struct buffer status = {0};
    uint64_t table_bytes = proc_read(&status, "%s/status", folder)
                               ? proc_number(status.data, "VmPTE")
                               : FIGURE_UNKNOWN;
    buffer_free(&status);
    if (table_bytes == FIGURE_UNKNOWN) {
        return DEFAULT_COPY_LIMIT_S;
    }
    return MIN_COPY_LIMIT_S + (unsigned)max_u64(table_bytes / (8 * MIB), (uint64_t)smaps_ms / 50);
}

bool admission_explain_slow_copy(unsigned limit_s, struct error *err)
{
    error_set(err, ERROR_BUSY,
              "the snapshot was given up, because the kernel had not copied the process after %u s",
              limit_s);
    return error_hint(err, "a thread may be waiting for a disk while it holds the memory map, or a "
                           "userfaultfd may be waiting for the fork; try again later");
}

static uint64_t count_copied_bytes(const struct mapping *mapping)
{
    return mapping->shared || mapping->is_unforked ? 0 : mapping->hugetlb_bytes;
}

/* Every thread but the first has PF_FORKNOEXEC, so the process's own file is read. */
static bool may_have_inherited(const char *folder)
{
    struct buffer stat = {0};
    bool is_forked =
        !proc_read(&stat, "%s/stat", folder) ||
        (strtoull(proc_stat_field(stat.data, STAT_FLAGS), NULL, 10) & FORKED_WITHOUT_EXEC) != 0;
    buffer_free(&stat);
    return is_forked;
}

bool admission_check_hugetlb(const char *folder, const struct maps *smaps, struct error *err)
{
    uint64_t all_bytes = 0;
    uint64_t unreserved_bytes = 0;
    for (size_t i = 0; i < smaps->list.count; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        all_bytes += count_copied_bytes(mapping);
        unreserved_bytes += mapping->is_unreserved ? count_copied_bytes(mapping) : 0;
    }
    uint64_t bytes = all_bytes > 0 && may_have_inherited(folder) ? all_bytes : unreserved_bytes;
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

uint64_t admission_count_lost_hugetlb(const char *folder, const struct maps *before)
{
    struct maps now = {0};
    struct error ignored;
    uint64_t bytes = 0;
    bool has_any = false;
    for (size_t i = 0; i < before->list.count; i++) {
        has_any = has_any || count_copied_bytes(&before->list.items[i]) > 0;
    }
    bool is_read = has_any && maps_read(&now, folder, "smaps", &ignored);
    for (size_t i = 0; is_read && i < now.list.count; i++) {
        const struct mapping *mapping = &now.list.items[i];
        const struct mapping *earlier = maps_find(before, mapping->start);
        uint64_t had = earlier != NULL && mapping->is_hugetlb ? count_copied_bytes(earlier) : 0;
        bytes += had - min_u64(mapping->hugetlb_bytes, had);
    }
    maps_free(&now);
    return bytes;
}

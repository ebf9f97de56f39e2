/* The work goes in passes, and each begins with a reading of smaps. A pass collapses as many ranges
 * as each mapping has lost. The kernel does not say whether a range was huge already, so the time
 * that the call took serves as a hint, and the next reading tells the truth. The last pass makes
 * the locked pages writable. Only resident pages that no other process shares are touched, so the
 * host does not grow.
 */
#include "common/os/restore.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/os/residency.h"
#include "common/os/subject.h"
#include "common/os/system.h"
#include "common/units.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define LOCKED_BATCH_BYTES (256 * KIB)

enum {
    /* The headers of older systems lack these three. */
    ADVICE_POPULATE_WRITE = 23,
    ADVICE_COLLAPSE = 25,
    NR_PROCESS_MADVISE = 440,
    MAX_PASSES = 8,
    STEP_NS = 1000000,
    MIN_COPY_NS = 30000
};

struct goal {
    struct range range;
    uint64_t huge_bytes; /* before the snapshot */
    bool is_locked;
    uint64_t lost_bytes; /* of `huge_bytes`, as far as is known */
    uint64_t next_huge;
    uint64_t next_locked;
};

typedef ARRAY(struct goal) goal_list;

struct work {
    goal_list goals; /* by address */
    size_t next_goal;
    unsigned passes;
    bool is_last_pass;
    struct maps smaps;
    struct residency residency;
    bool has_residency;
    struct restoration outcome;
};

static struct work *work;
static struct restoration finished;

static void close_residency(void)
{
    if (work->has_residency) {
        residency_close(&work->residency);
    }
    work->has_residency = false;
}

void restore_abandon(void)
{
    if (work == NULL) {
        return;
    }
    close_residency();
    maps_free(&work->smaps);
    ARRAY_FREE(&work->goals);
    memory_free(work);
    work = NULL;
}

void restore_forget(void)
{
    work = NULL;
}

static uint64_t find_owed_bytes(const struct mapping *mapping)
{
    size_t rank = work != NULL ? ARRAY_RANK(&work->goals, mapping->start) : 0;
    const struct goal *goal = rank > 0 ? &work->goals.items[rank - 1] : NULL;
    return goal != NULL && goal->range.start == mapping->start ? goal->huge_bytes : 0;
}

bool restore_plan(const struct maps *smaps, struct error *err)
{
    goal_list goals = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < smaps->list.count; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        struct goal goal = {.range = {mapping->start, mapping->end},
                            .huge_bytes = max_u64(mapping->huge_bytes, find_owed_bytes(mapping)),
                            .is_locked = restore_is_locked_and_copied(mapping),
                            .next_huge = align_up(mapping->start, HUGE_PAGE_BYTES),
                            .next_locked = mapping->start};
        if (!mapping->is_unforked && (goal.huge_bytes > 0 || goal.is_locked)) {
            ok = ARRAY_PUSH(&goals, goal);
        }
    }
    restore_abandon();
    finished = (struct restoration){0};
    if (goals.count == 0) {
        return ok || error_no_memory(err);
    }
    work = ok ? memory_alloc(sizeof *work) : NULL;
    if (work == NULL) {
        ARRAY_FREE(&goals);
        return error_no_memory(err);
    }
    work->goals = goals;
    return true;
}

/* What the host has unmapped or released meanwhile is not the snapshot's doing. */
static uint64_t count_lost_bytes(const struct goal *goal)
{
    const struct maps *smaps = &work->smaps;
    uint64_t huge_bytes = 0;
    uint64_t resident_bytes = 0;
    size_t rank = ARRAY_RANK(&smaps->list, goal->range.start);
    for (size_t i = rank > 0 ? rank - 1 : 0;
         i < smaps->list.count && smaps->list.items[i].start < goal->range.end; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        huge_bytes += mapping->end > goal->range.start ? mapping->huge_bytes : 0;
        resident_bytes += mapping->end > goal->range.start ? mapping->anonymous_bytes : 0;
    }
    uint64_t wanted = min_u64(goal->huge_bytes, align_down(resident_bytes, HUGE_PAGE_BYTES));
    return wanted - min_u64(huge_bytes, wanted);
}

/* With larger pages, one collapse would hold up the host's page faults for too long. */
static bool can_collapse(const struct goal *goal)
{
    return goal->lost_bytes > 0 && goal->next_huge + HUGE_PAGE_BYTES <= goal->range.end &&
           system_page_size() == 4 * KIB;
}

static bool begin_pass(void)
{
    struct error ignored;
    if (!maps_read(&work->smaps, subject_get().folder, "smaps", &ignored)) {
        return false;
    }
    bool has_work = false;
    work->outcome.lost_bytes = 0;
    for (size_t i = 0; i < work->goals.count; i++) {
        struct goal *goal = &work->goals.items[i];
        goal->lost_bytes = count_lost_bytes(goal);
        work->outcome.lost_bytes += goal->lost_bytes;
        has_work = has_work || can_collapse(goal);
    }
    work->outcome.split_bytes = max_u64(work->outcome.split_bytes, work->outcome.lost_bytes);
    /* The reading ages while we work, so each range must be asked about even in a full mapping. */
    for (size_t i = 0; i < work->smaps.list.count; i++) {
        struct mapping *mapping = &work->smaps.list.items[i];
        mapping->rss_bytes -= mapping->rss_bytes == mapping->end - mapping->start ? 1 : 0;
    }
    close_residency();
    work->passes++;
    work->is_last_pass = !has_work || work->passes == MAX_PASSES;
    work->next_goal = 0;
    return true;
}

/* Pages that a child of the host's own shares would be copied. */
static bool is_unshared(const struct mapping *mapping)
{
    return mapping != NULL && !mapping->shared && mapping->shared_bytes == 0;
}

/* Rounding makes up for the byte that begin_pass() takes off a full mapping. */
static uint64_t count_resident_bytes(struct range range)
{
    if (!work->has_residency) {
        residency_open(&work->residency, &work->smaps);
        work->has_residency = true;
    }
    return align_up(residency_count_bytes(&work->residency, range), system_page_size());
}

static bool is_resident(struct range range)
{
    return count_resident_bytes(range) == range.end - range.start &&
           residency_is_sure(&work->residency, 0);
}

/* Another process takes only some advice, and only from one that has CAP_SYS_NICE. */
static bool advise(struct range range, long advice)
{
    uint64_t vector[2] = {range.start, range.end - range.start};
    pid_t pid = subject_get().pid;
    if (pid == 0) {
        return syscall(SYS_madvise, vector[0], vector[1], advice) == 0;
    }
    long process = syscall(SYS_pidfd_open, pid, 0);
    if (process < 0) {
        return false;
    }
    bool ok = syscall(NR_PROCESS_MADVISE, process, vector, 1L, advice, 0L) > 0;
    close((int)process);
    return ok;
}

static void collapse_next(struct goal *goal)
{
    struct range range = {goal->next_huge, goal->next_huge + HUGE_PAGE_BYTES};
    goal->next_huge = range.end;
    if (!is_unshared(maps_find(&work->smaps, range.start)) || !is_resident(range)) {
        return;
    }
    uint64_t start_ns = clock_now_ns();
    if (advise(range, ADVICE_COLLAPSE) && clock_now_ns() - start_ns >= MIN_COPY_NS) {
        goal->lost_bytes -= min_u64(HUGE_PAGE_BYTES, goal->lost_bytes);
    }
}

/* Before Linux 5.14 there is no such advice. The kernel then adds 0 to a word of each page for us,
 * atomically and with no signal if the page has gone. Unlike mlock(), that changes no flag. */
static bool make_writable(struct range range)
{
    if (subject_get().pid != 0) {
        return false;
    }
    if (advise(range, ADVICE_POPULATE_WRITE)) {
        return true;
    }
    uint32_t unwatched = 0;
    bool ok = true;
    for (uint64_t at = range.start; ok && at < range.end; at += system_page_size()) {
        ok = syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, NULL, at,
                     FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7a5)) >= 0;
    }
    return ok;
}

static void unprotect_next(struct goal *goal)
{
    struct range batch = {goal->next_locked,
                          min_u64(goal->next_locked + LOCKED_BATCH_BYTES, goal->range.end)};
    const struct mapping *mapping = maps_find(&work->smaps, batch.start);
    batch.end = mapping != NULL ? min_u64(batch.end, mapping->end) : batch.end;
    goal->next_locked = batch.end;
    if (mapping == NULL || !restore_is_locked_and_copied(mapping) ||
        mapping->anonymous_bytes == 0) {
        return;
    }
    if (!is_unshared(mapping)) {
        work->outcome.locked_bytes += mapping->anonymous_bytes;
        work->outcome.protected_bytes += mapping->anonymous_bytes;
        goal->next_locked = min_u64(mapping->end, goal->range.end);
        return;
    }
    uint64_t bytes = count_resident_bytes(batch);
    work->outcome.locked_bytes += bytes;
    uint64_t unit = bytes == batch.end - batch.start ? bytes : system_page_size();
    for (uint64_t at = batch.start; bytes > 0 && at < batch.end; at += unit) {
        struct range part = {at, at + unit};
        bytes -= is_resident(part) && make_writable(part) ? min_u64(unit, bytes) : 0;
    }
    work->outcome.protected_bytes += bytes;
}

/* False when the pass has ended. */
static bool advance(void)
{
    if (work->passes == 0 || work->next_goal == work->goals.count) {
        return false;
    }
    struct goal *goal = &work->goals.items[work->next_goal];
    if (!work->is_last_pass && can_collapse(goal)) {
        collapse_next(goal);
    } else if (work->is_last_pass && goal->is_locked && goal->next_locked < goal->range.end) {
        unprotect_next(goal);
    } else {
        work->next_goal++;
    }
    return true;
}

bool restore_step(void)
{
    uint64_t deadline_ns = clock_now_ns() + STEP_NS;
    while (work != NULL && clock_now_ns() < deadline_ns) {
        if (!advance() && (work->is_last_pass || !begin_pass())) {
            finished = work->outcome;
            restore_abandon();
        }
    }
    /* The next step may be another thread's, and the agent's has a descriptor table of its own. */
    if (work != NULL && work->residency.pagemap >= 0) {
        close_residency();
    }
    return work != NULL;
}

struct restoration restore_get_outcome(void)
{
    return finished;
}

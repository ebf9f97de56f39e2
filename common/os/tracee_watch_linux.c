#include "common/os/tracee_watch.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/units.h"

enum {
    MIN_RUN_MS = 1,
    LONG_BURST_MS = 5,
    /* A saturated event loop spends up to nine tenths of its time in the kernel. */
    KERNEL_TICKS_PER_USER_TICK = 32,
    TELLING_TICKS = 3,
    /* A thread that takes a page fault this often is in the kernel because of them. */
    RUN_NS_PER_FAULT = 100000,
    YOUNG_WATCH_MS = 40,
    /* A writer that is not seen asleep in a write for this long has writes that do not block. */
    WRITER_WATCH_MS = 200,
    STAT_MINOR_FAULTS = 10,
    STAT_USER_TICKS = 14,
    STAT_KERNEL_TICKS = 15,
};

static bool is_same_call(const struct blocked_call *first, const struct blocked_call *second)
{
    return first->number == second->number && first->sp == second->sp && first->pc == second->pc &&
           memcmp(first->arguments, second->arguments, sizeof first->arguments) == 0;
}

static enum activity judge_sleep(struct tracee_watch *watch)
{
    enum call_kind kind = tracee_judge_call(&watch->call, &watch->access);
    if (kind == CALL_MAY_CHANGE) {
        watch->habit = HABIT_UNSAFE_WAITS;
        watch->is_settled = true;
        watch->unsafe_call = watch->call.number;
        return ACTIVITY_UNSAFE_WAIT;
    }
    watch->was_in_safe_sleep = true;
    if (kind == CALL_MAPS) {
        watch->was_mapping = true;
        return ACTIVITY_MAPPING;
    }
    return kind == CALL_RESTARTS ? ACTIVITY_SAFE_WAIT : ACTIVITY_UNINTERRUPTIBLE;
}

enum activity tracee_look(struct tracee_watch *watch)
{
    /* Judging a descriptor takes a while, so a safe wait counts only if it is seen again. */
    for (int looks = 0; looks < 3; looks++) {
        struct blocked_call before = watch->call;
        if (!tracee_read_call(before.pid, before.tid, &watch->call)) {
            break;
        }
        if (watch->activity != ACTIVITY_UNINTERRUPTIBLE && is_same_call(&before, &watch->call)) {
            return watch->activity;
        }
        watch->activity = judge_sleep(watch);
        if (watch->activity != ACTIVITY_SAFE_WAIT) {
            return watch->activity;
        }
    }
    watch->call = (struct blocked_call){watch->call.pid, watch->call.tid, .number = -1};
    watch->activity = ACTIVITY_RUNNING;
    return ACTIVITY_RUNNING;
}

static bool read_file(const struct tracee_watch *watch, const char *name, struct buffer *text)
{
    return proc_read(text, "/proc/%d/task/%d/%s", watch->call.pid, watch->call.tid, name);
}

static uint64_t count_sleeps(const struct tracee_watch *watch, struct buffer *text)
{
    return read_file(watch, "status", text) ? proc_number(text->data, "voluntary_ctxt_switches")
                                            : FIGURE_UNKNOWN;
}

struct ticks {
    uint64_t user;
    uint64_t kernel;
    uint64_t faults;
};

static struct ticks read_ticks(const struct tracee_watch *watch, struct buffer *text)
{
    if (!read_file(watch, "stat", text)) {
        return (struct ticks){0};
    }
    return (struct ticks){proc_stat_number(text->data, STAT_USER_TICKS),
                          proc_stat_number(text->data, STAT_KERNEL_TICKS),
                          proc_stat_number(text->data, STAT_MINOR_FAULTS)};
}

/* A kernel that keeps no finer count still has ticks, of 10 ms. */
static uint64_t read_run_ns(const struct tracee_watch *watch, struct buffer *text)
{
    uint64_t run_ns =
        read_file(watch, "schedstat", text) ? strtoull(buffer_text(text), NULL, 10) : 0;
    if (run_ns != 0) {
        return run_ns;
    }
    struct ticks ticks = read_ticks(watch, text);
    return (ticks.user + ticks.kernel) * 10 * NS_PER_MS;
}

void tracee_watch_begin(struct tracee_watch *watch)
{
    struct buffer text = {0};
    watch->start_ns = clock_now_ns();
    watch->sleeps = count_sleeps(watch, &text);
    watch->run_ns = read_run_ns(watch, &text);
    watch->start_run_ns = watch->run_ns;
    watch->start_faults = read_ticks(watch, &text).faults;
    buffer_free(&text);
}

/* Not having slept is not enough: a thread that was woken in the middle of a read may have been
 * waiting for a processor ever since. */
static bool runs_without_sleeping(struct tracee_watch *watch, struct buffer *text)
{
    uint64_t sleeps = count_sleeps(watch, text);
    uint64_t run_ns = read_run_ns(watch, text);
    if (sleeps != watch->sleeps || sleeps == FIGURE_UNKNOWN) {
        watch->sleeps = sleeps;
        watch->run_ns = run_ns;
        return false;
    }
    return sleeps == 0 || run_ns >= watch->run_ns + MIN_RUN_MS * NS_PER_MS ||
           run_ns / sleeps >= LONG_BURST_MS * NS_PER_MS;
}

/* Only a write of more than PIPE_BUF bytes can be cut short on a pipe. */
static bool writes_in_bulk(const struct tracee_watch *watch, struct buffer *text)
{
    if (!read_file(watch, "io", text)) {
        return false;
    }
    uint64_t bytes = proc_number(text->data, "wchar");
    uint64_t writes = proc_number(text->data, "syscw");
    if (watch->discounted_bytes > 0 && bytes >= watch->discounted_bytes && writes > 0) {
        bytes -= watch->discounted_bytes;
        writes--;
    }
    return bytes / max_u64(writes, 1) > PIPE_BUF;
}

static bool faults_often(uint64_t faults, uint64_t run_ns)
{
    return faults > 0 && run_ns > 0 && run_ns / faults <= RUN_NS_PER_FAULT;
}

static enum habit judge_kernel_time(const struct tracee_watch *watch, uint64_t watched_ms,
                                    uint64_t ran_ns, struct ticks ticks)
{
    /* A burst of faults proves nothing: each thread has one at its start and after a fork. */
    bool is_faulting = faults_often(ticks.faults - watch->start_faults, ran_ns) &&
                       faults_often(ticks.faults, watch->start_run_ns + ran_ns);
    if (is_faulting || watch->was_mapping) {
        return HABIT_SAFE;
    }
    bool is_in_kernel = ticks.kernel > ticks.user * KERNEL_TICKS_PER_USER_TICK;
    if (ticks.user > 0 || ticks.kernel >= TELLING_TICKS) {
        return is_in_kernel ? HABIT_IN_KERNEL : HABIT_SAFE;
    }
    /* It has run too little for its ticks to tell. */
    if (watch->was_in_safe_sleep) {
        return HABIT_SAFE;
    }
    bool is_young = watch->start_ns != 0 && watched_ms < YOUNG_WATCH_MS;
    return is_young || is_in_kernel ? HABIT_UNKNOWN : HABIT_SAFE;
}

static void find_habit(struct tracee_watch *watch, struct buffer *text)
{
    watch->habit = HABIT_UNKNOWN;
    watch->is_settled = false;
    if (!watch->was_in_safe_sleep && !runs_without_sleeping(watch, text)) {
        return;
    }
    uint64_t watched_ms = watch->start_ns != 0 ? (clock_now_ns() - watch->start_ns) / NS_PER_MS : 0;
    if (watched_ms < WRITER_WATCH_MS && writes_in_bulk(watch, text)) {
        watch->habit = HABIT_BULK_WRITES;
        watch->is_settled = true;
        return;
    }
    uint64_t ran_ns = max_u64(read_run_ns(watch, text), watch->start_run_ns) - watch->start_run_ns;
    struct ticks ticks = read_ticks(watch, text);
    watch->habit = judge_kernel_time(watch, watched_ms, ran_ns, ticks);
    /* A thread shows its page faults only when it runs, and a few ticks may all hit the kernel. */
    bool has_run_enough =
        ran_ns >= LONG_BURST_MS * NS_PER_MS && ticks.kernel >= KERNEL_TICKS_PER_USER_TICK / 2;
    watch->is_settled =
        watch->habit == HABIT_SAFE || (watch->habit == HABIT_IN_KERNEL && has_run_enough);
}

enum habit tracee_watch_judge(struct tracee_watch *watch)
{
    /* Our own stops count as sleeps, so a thread that was found safe is not judged again. */
    if (watch->habit != HABIT_UNSAFE_WAITS && watch->habit != HABIT_SAFE) {
        struct buffer text = {0};
        find_habit(watch, &text);
        buffer_free(&text);
    }
    return watch->habit;
}

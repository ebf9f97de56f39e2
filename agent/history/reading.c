#include "agent/history/reading.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/allocators/choice.h"
#include "agent/history/budget.h"
#include "agent/runtime/keepalive.h"
#include "common/os/system.h"

const struct heap_reading reading_of_no_heap = {.in_use_bytes = FIGURE_UNKNOWN,
                                                .free_bytes = FIGURE_UNKNOWN,
                                                .reclaimable_bytes = FIGURE_UNKNOWN,
                                                .pinned_bytes = FIGURE_UNKNOWN};

/* Polls with and without the resident figures each get half of the 1% of the time, or a busy client
 * of one kind would starve those of the other. */
enum {
    POLL_ONE_IN = 200,
    POLL_BURST_NS = 20000000,
    POLL_PATIENCE_MS = 800, /* `metrics` waits for 2 s */
    STUCK_REST_MS = 30000
};

static struct poll {
    struct heap_reader reader;
    struct heap_reading last;
    uint64_t taken_ns; /* 0 before the first */
    struct budget budget;
    atomic_bool is_under_way;
} polls[2];

/* Waiting costs no CPU time, so no budget sees it. But clients and the host's wrapped calls wait
 * too. */
static uint64_t stuck_until_ns;

static void note_failure(const struct error *err)
{
    if (err->code == ERROR_BUSY) {
        stuck_until_ns = clock_after_ms(STUCK_REST_MS);
    }
}

bool reading_is_stuck(void)
{
    return clock_now_ns() < stuck_until_ns;
}

static bool survey_heap(const struct allocator *allocator, const struct heap_scan *scan,
                        struct heap_reading *part, struct error *err)
{
    struct heap_survey survey = {0};
    bool ok = allocator->survey(scan, NULL, &survey, err);
    ARRAY_FREE(&survey.areas);
    part->in_use_bytes = survey.system_bytes - survey.free_bytes;
    part->free_bytes = survey.free_bytes;
    if (survey.reclaimable_bytes != FIGURE_UNKNOWN) {
        part->reclaimable_bytes =
            survey.reclaimable_bytes +
            (survey.swapped_bytes != FIGURE_UNKNOWN ? survey.swapped_bytes : 0);
        part->pinned_bytes = survey.pinned_bytes;
    }
    return ok;
}

static bool read_allocator(const struct allocator *allocator, const struct heap_scan *scan,
                           struct heap_reading *part, struct error *err)
{
    *part = reading_of_no_heap;
    bool is_scanned = allocator == allocator_active();
    if (is_scanned && scan->for_survey && allocator->survey != NULL) {
        return survey_heap(allocator, scan, part, err);
    }
    if (is_scanned && allocator->scan != NULL) {
        part->in_use_bytes = scan->in_use_bytes;
        part->free_bytes = scan->free_bytes;
        return true;
    }
    struct heap_stats stats;
    bool ok = allocator_read_stats(allocator, &stats, err);
    if (ok) {
        part->in_use_bytes = stats.in_use_bytes;
        part->free_bytes = stats.free_bytes;
        part->reclaimable_bytes = scan->for_survey ? stats.reclaimable_bytes : FIGURE_UNKNOWN;
        part->pinned_bytes = scan->for_survey ? stats.pinned_bytes : FIGURE_UNKNOWN;
    }
    allocator_free_stats(&stats);
    return ok;
}

/* One allocator's share of a figure that is unknown leaves the sum unknown. */
static void add_figure(uint64_t *sum, uint64_t part, bool is_first)
{
    if (is_first || part == FIGURE_UNKNOWN) {
        *sum = part;
    } else if (*sum != FIGURE_UNKNOWN) {
        *sum += part;
    }
}

/* An allocator that never tells is left out. One that fails now would make the sums dip. */
static bool add_up(const struct heap_scan *scan, struct heap_reading *sums, struct error *err)
{
    const struct allocator *allocator = allocator_active();
    for (size_t i = 0; allocator != NULL; allocator = allocator_other(i++)) {
        struct heap_reading part;
        bool ok = read_allocator(allocator, scan, &part, err);
        if (!ok && err->code != ERROR_UNSUPPORTED) {
            return false;
        }
        if (!ok || part.in_use_bytes == FIGURE_UNKNOWN) {
            sums->uncounted = allocator->name;
            continue;
        }
        bool is_first = sums->in_use_bytes == FIGURE_UNKNOWN;
        add_figure(&sums->in_use_bytes, part.in_use_bytes, is_first);
        add_figure(&sums->free_bytes, part.free_bytes, is_first);
        add_figure(&sums->reclaimable_bytes, part.reclaimable_bytes, is_first);
        add_figure(&sums->pinned_bytes, part.pinned_bytes, is_first);
    }
    return true;
}

bool reading_is_under_way(const struct heap_reader *reader)
{
    return reader->scan.state != NULL;
}

void reading_abandon(struct heap_reader *reader)
{
    allocator_end_scan(allocator_active(), &reader->scan);
}

bool reading_step(struct heap_reader *reader, uint64_t patience_ms, struct heap_reading *reading)
{
    struct error *err = &reader->failure;
    *reading = reading_of_no_heap;
    reader->has_failed = false;
    if (reading_is_stuck()) {
        reading_abandon(reader);
        return true;
    }
    if (!reading_is_under_way(reader)) {
        allocator_refresh(true);
    }
    bool ok = allocator_scan(allocator_active(), &reader->scan, clock_after_ms(patience_ms), err);
    if (ok && !reader->scan.is_done) {
        return false;
    }
    if (!ok || !add_up(&reader->scan, reading, err)) {
        *reading = reading_of_no_heap;
        reader->has_failed = err->code != ERROR_UNSUPPORTED;
        note_failure(err);
    }
    reading_abandon(reader);
    return true;
}

struct heap_reading reading_heap_at_once(void)
{
    struct heap_reader reader = {0};
    struct heap_reading reading;
    /* On a loaded machine, a step's time can pass without the thread having had a processor. */
    uint64_t cost_limit_ns = budget_cost_clock_ns() + READING_STEP_MS * NS_PER_MS / 2;
    uint64_t deadline_ns = clock_after_ms(POLL_PATIENCE_MS);
    while (!reading_step(&reader, READING_STEP_MS, &reading) &&
           budget_cost_clock_ns() < cost_limit_ns && clock_now_ns() < deadline_ns &&
           !keepalive_must_leave()) {
    }
    reading_abandon(&reader);
    return reading;
}

static void advance(struct poll *poll, uint64_t patience_ms)
{
    uint64_t start_ns = clock_now_ns();
    uint64_t cost_ns = budget_cost_clock_ns();
    struct heap_reading reading;
    poll->is_under_way = !reading_step(&poll->reader, patience_ms, &reading);
    if (!poll->is_under_way) {
        poll->last = reading;
        poll->taken_ns = clock_now_ns();
    }
    budget_spend(&poll->budget, start_ns, budget_cost_clock_ns() - cost_ns);
}

struct heap_reading reading_heap_polled(bool with_resident)
{
    struct poll *poll = &polls[with_resident ? 1 : 0];
    poll->reader.scan.for_survey = with_resident;
    poll->budget = (struct budget){POLL_ONE_IN, POLL_BURST_NS, poll->budget.paid_ns};
    /* Without the agent's thread there is no job, and an application's own call goes on with it. */
    if (poll->is_under_way || clock_now_ns() >= budget_ready_ns(&poll->budget)) {
        advance(poll, POLL_PATIENCE_MS);
        if (!poll->is_under_way) {
            return poll->last;
        }
    }
    struct heap_reading reading = poll->taken_ns != 0 ? poll->last : reading_of_no_heap;
    reading.age_ms = (clock_now_ns() - poll->taken_ns) / NS_PER_MS + 1;
    reading.is_pending = poll->taken_ns == 0;
    return reading;
}

bool reading_has_polls(void)
{
    return polls[0].is_under_way || polls[1].is_under_way;
}

void reading_advance_polls(void)
{
    for (size_t i = 0; i < COUNT_OF(polls); i++) {
        if (polls[i].is_under_way) {
            advance(&polls[i], READING_STEP_MS);
        }
    }
}

struct usage reading_usage(void)
{
    struct usage usage;
    struct error ignored;
    if (!usage_read(&usage, &ignored)) {
        memset(&usage, 0xff, sizeof usage);
    }
    return usage;
}

uint64_t reading_held_bytes(const struct usage *usage)
{
    return usage->rss_bytes != FIGURE_UNKNOWN && usage->swap_bytes != FIGURE_UNKNOWN
               ? usage->rss_bytes + usage->swap_bytes
               : usage->rss_bytes;
}

struct memory_sample reading_as_sample(const struct usage *usage, const struct heap_reading *heap)
{
    return (struct memory_sample){.time_ms = clock_now_ns() / 1000000,
                                  .rss_bytes = usage->rss_bytes,
                                  .rss_peak_bytes = usage->rss_bytes,
                                  .swap_bytes = usage->swap_bytes,
                                  .heap_in_use_bytes = heap->in_use_bytes,
                                  .heap_peak_bytes = heap->in_use_bytes,
                                  .heap_free_bytes = heap->free_bytes,
                                  .threads = usage->threads};
}

void reading_forget(void)
{
    memset(polls, 0, sizeof polls);
    stuck_until_ns = 0;
}

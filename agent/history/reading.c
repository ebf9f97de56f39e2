#include "agent/history/reading.h"

#include <string.h>

#include "agent/allocators/allocator.h"
#include "agent/history/budget.h"
#include "common/os/system.h"

const struct heap_reading reading_of_no_heap = {FIGURE_UNKNOWN, FIGURE_UNKNOWN, FIGURE_UNKNOWN,
                                                FIGURE_UNKNOWN, 0};

/* Each kind has half of the 1%, or a busy client of one kind would starve those of the other. */
enum {
    POLL_ONE_IN = 200,
    POLL_BURST_NS = 20000000,
    STUCK_REST_MS = 30000
};

static struct kept_reading {
    struct heap_reading reading;
    uint64_t taken_ns;
    struct budget budget;
} kept[2];

/* Waiting costs no CPU time, so no budget sees it. But clients and the host's wrapped calls wait
 * too. */
static uint64_t stuck_until_ns;

void reading_note_failure(const struct error *err)
{
    if (err->code == ERROR_BUSY) {
        stuck_until_ns = clock_after_ms(STUCK_REST_MS);
    }
}

bool reading_is_stuck(void)
{
    return clock_now_ns() < stuck_until_ns;
}

static struct heap_reading survey_heap(const struct allocator *allocator)
{
    struct heap_survey survey = {0};
    struct error err;
    bool ok = allocator->survey(NULL, &survey, &err);
    if (!ok) {
        reading_note_failure(&err);
    }
    ARRAY_FREE(&survey.areas);
    return ok ? (struct heap_reading){survey.system_bytes - survey.free_bytes, survey.free_bytes,
                                      survey.reclaimable_bytes, survey.pinned_bytes, 0}
              : reading_of_no_heap;
}

struct heap_reading reading_heap(bool with_resident)
{
    const struct allocator *allocator = allocator_active();
    if (reading_is_stuck()) {
        return reading_of_no_heap;
    }
    if (with_resident && allocator->survey != NULL) {
        return survey_heap(allocator);
    }
    struct heap_reading reading = reading_of_no_heap;
    struct heap_stats stats;
    struct error err;
    if (allocator_read_stats(allocator, &stats, &err)) {
        reading.in_use_bytes = stats.in_use_bytes;
        reading.free_bytes = stats.free_bytes;
        reading.reclaimable_bytes = with_resident ? stats.reclaimable_bytes : FIGURE_UNKNOWN;
        reading.pinned_bytes = with_resident ? stats.pinned_bytes : FIGURE_UNKNOWN;
    } else {
        reading_note_failure(&err);
    }
    allocator_free_stats(&stats);
    return reading;
}

struct heap_reading reading_heap_polled(bool with_resident)
{
    struct kept_reading *last = &kept[with_resident ? 1 : 0];
    uint64_t now_ns = clock_now_ns();
    if (now_ns < budget_ready_ns(&last->budget)) {
        last->reading.age_ms = (now_ns - last->taken_ns) / 1000000 + 1;
        return last->reading;
    }
    uint64_t cost_ns = budget_cost_clock_ns();
    *last = (struct kept_reading){
        reading_heap(with_resident), now_ns, {POLL_ONE_IN, POLL_BURST_NS, last->budget.paid_ns}};
    budget_spend(&last->budget, now_ns, budget_cost_clock_ns() - cost_ns);
    return last->reading;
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
    memset(kept, 0, sizeof kept);
    stuck_until_ns = 0;
}

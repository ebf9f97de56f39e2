/* The option `trim_interval`. Each round predicts what a trim would release, and trims if that is
 * at least 1 MiB and 2% of RSS and swap. If a trim releases little, or the pages come straight
 * back, it backs off: it skips 2 rounds, then 4, up to 64.
 */
#include "agent/dispatch/call.h"
#include "agent/history/budget.h"
#include "agent/history/history.h"
#include "agent/history/reading.h"
#include "agent/jobs/job.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/settings.h"
#include "common/os/system.h"

enum {
    WORTH_ONE_IN = 50, /* of RSS and swap */
    MAX_REST_ROUNDS = 64
};

static struct trimming {
    uint64_t interval_ms;
    uint64_t due_ns;
    uint64_t rest;        /* the rounds that the last back-off left out */
    uint64_t rounds_left; /* of those */
    /* Of the last round's trim, if it made one. */
    uint64_t released_bytes;
    uint64_t held_after_bytes;
    uint64_t round_start_ns;
    uint64_t worth_bytes; /* in this round */
} trimming;

static struct heap_reader reader = {.scan.for_survey = true};

static struct budget budget = {.one_in = 100, .burst_ns = 200000000};

static uint64_t due_ns(void)
{
    if (trimming.interval_ms != settings.trim_interval_ms) {
        reading_abandon(&reader);
        trimming = (struct trimming){.interval_ms = settings.trim_interval_ms,
                                     .due_ns = clock_after_ms(settings.trim_interval_ms)};
    }
    return trimming.interval_ms != 0 ? trimming.due_ns : JOB_NEVER;
}

static void back_off(void)
{
    trimming.rest = min_u64(max_u64(trimming.rest * 2, 2), MAX_REST_ROUNDS);
    trimming.rounds_left = trimming.rest;
}

static void judge_last_trim(uint64_t held_bytes)
{
    if (trimming.released_bytes == 0) {
        return;
    }
    if (held_bytes >= trimming.held_after_bytes + trimming.released_bytes / 2) {
        back_off();
    } else {
        trimming.rest = 0;
    }
    trimming.released_bytes = 0;
}

enum plan {
    PLAN_PENDING,
    PLAN_REST,
    PLAN_SKIP,
    PLAN_TRIM
};

static enum plan predict(void)
{
    struct heap_reading heap;
    if (!call_lock()) {
        return PLAN_REST;
    }
    bool is_done = reading_step(&reader, READING_STEP_MS, &heap);
    call_unlock();
    if (!is_done) {
        return PLAN_PENDING;
    }
    if (reader.has_failed) {
        settings_log("the automatic trim failed: %s", reader.failure.message);
        back_off();
        return PLAN_REST;
    }
    /* An allocator that cannot predict gets its trim, and is judged by the outcome. */
    bool is_known = heap.reclaimable_bytes != FIGURE_UNKNOWN && heap.uncounted == NULL;
    return !is_known || heap.reclaimable_bytes >= trimming.worth_bytes ? PLAN_TRIM : PLAN_SKIP;
}

/* Returns what it released, or FIGURE_UNKNOWN if it failed. */
static uint64_t trim(uint64_t start_ns, uint64_t worth_bytes)
{
    struct error err;
    json_t *result = call_run(
        "trim", NULL,
        (struct call_origin){.source = SOURCE_AUTOMATIC, .phase = "predict", .start_ns = start_ns},
        &err);
    uint64_t released = json_get_figure(result, "released_bytes");
    if (result == NULL) {
        settings_log("the automatic trim failed: %s", err.message);
    }
    if (released == FIGURE_UNKNOWN || released < worth_bytes / 2) {
        back_off();
    } else {
        struct usage after = {.rss_bytes = json_get_figure(result, "rss_after_bytes"),
                              .swap_bytes = json_get_figure(result, "swap_after_bytes")};
        trimming.released_bytes = released;
        trimming.held_after_bytes = reading_held_bytes(&after);
    }
    json_decref(result);
    return released;
}

/* False if this round is left out. */
static bool begin_round(uint64_t start_ns)
{
    struct usage usage = reading_usage();
    uint64_t held_bytes = reading_held_bytes(&usage);
    judge_last_trim(held_bytes);
    if (!call_lock()) {
        return false;
    }
    bool rests = trimming.rounds_left > 0 || start_ns < budget_ready_ns(&budget) ||
                 held_bytes == FIGURE_UNKNOWN || reading_is_stuck();
    call_unlock();
    trimming.rounds_left -= trimming.rounds_left > 0 ? 1 : 0;
    trimming.round_start_ns = start_ns;
    trimming.worth_bytes = max_u64(held_bytes / WORTH_ONE_IN, MIB);
    return !rests;
}

static void run(void)
{
    uint64_t start_ns = clock_now_ns();
    uint64_t cost_ns = budget_cost_clock_ns();
    enum plan plan = reading_is_under_way(&reader) || begin_round(start_ns) ? predict() : PLAN_REST;
    uint64_t released =
        plan == PLAN_TRIM ? trim(trimming.round_start_ns, trimming.worth_bytes) : FIGURE_UNKNOWN;
    if (plan != PLAN_PENDING) {
        memory_release_spare();
        trimming.due_ns = clock_after_ms(trimming.interval_ms);
    }
    budget_spend(&budget, start_ns, budget_cost_clock_ns() - cost_ns);

    if (!call_lock()) {
        return;
    }
    struct counters *counters = &history.counters;
    counters->auto_trims_deferred += plan == PLAN_REST ? 1 : 0;
    counters->auto_trims_skipped += plan == PLAN_SKIP ? 1 : 0;
    counters->auto_trims += released != FIGURE_UNKNOWN ? 1 : 0;
    counters->auto_trim_released_bytes += figure_or_zero(released);
    counters->auto_trim_ns += clock_now_ns() - start_ns;
    call_unlock();
}

static void forget(void)
{
    trimming = (struct trimming){0};
    reader = (struct heap_reader){.scan.for_survey = true};
    budget.paid_ns = 0;
}

const struct job job_trimming = {.due_ns = due_ns, .run = run, .forget = forget};

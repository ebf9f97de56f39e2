/* The option `dump_at`: it watches for a crossing, and checks more often the nearer one is. */
#include "agent/history/budget.h"
#include "agent/history/reading.h"
#include "agent/jobs/evidence.h"
#include "agent/jobs/job.h"
#include "agent/runtime/settings.h"
#include "common/array.h"
#include "common/os/limit.h"
#include "common/os/system.h"

enum {
    MIN_WAIT_MS = 50,
    MAX_WAIT_MS = 1000,
    MAX_BYTES_PER_MS = 1 << 20, /* about what a thread can fault in */
    STEP_MS = 2,
    RETRIES = 2, /* of a crossing whose set was cut short */
    RETRY_WAIT_MS = 250,
    REST_FACTOR = 10 /* after evidence, as a multiple of the time that it took */
};

static struct watch {
    uint64_t bytes;
    uint64_t percent;
    uint64_t due_ns;
    bool has_fired;
    unsigned retries; /* of this crossing */
    uint64_t rested_ns;
    /* See was_born_over_threshold(). */
    bool was_set_at_birth;
    uint64_t held_at_birth_bytes;
    /* The cgroup costs ten times as much to read, so in between, the process's growth stands in. */
    struct memory_limit limit;
    uint64_t held_at_limit_bytes;
    uint64_t limit_due_ns;
} watch;

static uint64_t began_ns;
static enum {
    BORN_BY_EXEC,
    BORN_BY_FORK,
    BORN_EARLIER
} birth;

static uint64_t due_ns(void)
{
    if (watch.bytes != settings.dump_at_bytes || watch.percent != settings.dump_at_percent) {
        watch = (struct watch){.bytes = settings.dump_at_bytes,
                               .percent = settings.dump_at_percent,
                               .was_set_at_birth = birth != BORN_EARLIER,
                               .held_at_birth_bytes = birth == BORN_BY_FORK ? FIGURE_UNKNOWN : 0};
    }
    birth = BORN_EARLIER;
    return watch.bytes != 0 || watch.percent != 0 || evidence_is_running() ? watch.due_ns
                                                                           : JOB_NEVER;
}

/* Only a fresh reading of the cgroup can be over the threshold for the first time. */
static uint64_t read_cgroup_level(uint64_t held_bytes)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns < watch.limit_due_ns && watch.limit.used_bytes == FIGURE_UNKNOWN) {
        return FIGURE_UNKNOWN;
    }
    uint64_t guess =
        watch.limit.used_bytes + held_bytes - min_u64(watch.held_at_limit_bytes, held_bytes);
    if (now_ns < watch.limit_due_ns &&
        (watch.has_fired || guess < settings_dump_threshold(watch.limit.limit_bytes))) {
        return guess;
    }
    uint64_t cost_ns = budget_cost_clock_ns();
    watch.limit = limit_read();
    watch.held_at_limit_bytes = held_bytes;
    watch.limit_due_ns = now_ns + min_u64((budget_cost_clock_ns() - cost_ns) * 2000,
                                          MAX_WAIT_MS * UINT64_C(1000000));
    return watch.limit.used_bytes;
}

/* A process that is born over the threshold has crossed nothing: the memory is its parent's, or
 * its cgroup's. Until it has grown itself, its evidence would only push out that of the cause. */
static bool was_born_over_threshold(uint64_t held_bytes, uint64_t level, uint64_t threshold)
{
    if (watch.held_at_birth_bytes == FIGURE_UNKNOWN) {
        watch.held_at_birth_bytes = held_bytes;
    }
    watch.was_set_at_birth = watch.was_set_at_birth && level >= threshold &&
                             held_bytes < watch.held_at_birth_bytes + threshold / 10;
    return watch.was_set_at_birth;
}

/* Returns how long to wait for the next check, in milliseconds. */
static uint64_t check_level(void)
{
    struct usage usage = reading_usage();
    uint64_t held = reading_held_bytes(&usage);
    uint64_t level = watch.percent != 0 && held != FIGURE_UNKNOWN ? read_cgroup_level(held) : held;
    uint64_t threshold = settings_dump_threshold(watch.limit.limit_bytes);
    if (level == FIGURE_UNKNOWN || threshold == FIGURE_UNKNOWN) {
        return MAX_WAIT_MS;
    }
    /* A level that wavers around the threshold is one crossing. */
    if (level < threshold - threshold / 10) {
        watch.has_fired = false;
        watch.retries = 0;
    }
    if (!was_born_over_threshold(held, level, threshold) && !watch.has_fired &&
        level >= threshold && clock_now_ns() >= watch.rested_ns) {
        watch.has_fired = true;
        began_ns = clock_now_ns();
        evidence_begin(
            &(struct crossing){level, threshold, watch.percent, usage, watch.retries > 0});
        return 0;
    }
    uint64_t distance = watch.has_fired ? level : threshold - min_u64(level, threshold);
    return min_u64(max_u64(distance / MAX_BYTES_PER_MS, MIN_WAIT_MS), MAX_WAIT_MS);
}

static void rest(void)
{
    uint64_t now_ns = clock_now_ns();
    watch.rested_ns = now_ns + min_u64((now_ns - began_ns) * REST_FACTOR, UINT64_C(60000000000));
}

static void run(void)
{
    uint64_t wait_ms = STEP_MS;
    if (!evidence_is_running()) {
        wait_ms = check_level();
    } else if (!evidence_step()) {
        rest();
    }
    watch.due_ns = clock_after_ms(wait_ms);
}

/* The crossing counts again, so that a host's call does not cost the heap dump. Not without end: a
 * host that makes such calls all the time would be paused for one snapshot after another. */
static void interrupt(void)
{
    if (!evidence_is_running()) {
        return;
    }
    evidence_cancel();
    rest();
    if (watch.retries < RETRIES) {
        watch.retries++;
        watch.has_fired = false;
        watch.limit_due_ns = 0;
        /* Such calls come in bursts. */
        watch.rested_ns = max_u64(watch.rested_ns, clock_after_ms(RETRY_WAIT_MS));
    }
}

static void forget(void)
{
    watch = (struct watch){0};
    birth = BORN_BY_FORK;
    evidence_forget();
}

const struct job job_threshold = {
    .due_ns = due_ns, .run = run, .interrupt = interrupt, .forget = forget};

/* The heap profiler as a whole. One thread at a time calls in. */
#pragma once

#include "agent/track/hooks.h"
#include "agent/track/sampler.h"

/* A capacity of 0 chooses one by the interval. With `inherited`, a forked child records too. */
bool profiler_start(struct sampler_options options, bool inherited, struct error *err);
bool profiler_stop(struct error *err);
/* NULL, with `err` filled, unless it is running. */
const struct sampler_state *profiler_running(struct error *err);
struct hook_gaps profiler_gaps(void);

/* Estimates for one stack. */
struct site_totals {
    double live_bytes;
    double live_blocks;
    double allocated_bytes;
    double allocated_blocks;
    double byte_ticks; /* the live bytes, each times its age */
    uint64_t samples;
    uint32_t oldest_ticks;
};

/* What --diff compares with. It is freed and zeroed when the profile ends. */
struct profile_baseline {
    struct site_totals *totals;
    uint32_t count;
    uint64_t taken_ns;
};

struct profile_baseline *profiler_baseline(void);

/* By site, for memory_free(); NULL when out of memory. */
struct site_totals *profiler_add_up(const struct sampler_state *state, uint32_t *site_count);

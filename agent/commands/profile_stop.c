#include "agent/dispatch/handler.h"
#include "agent/history/profile_event.h"
#include "agent/track/profiler.h"

static bool run(const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    json_put_figure(result, "profiled_ms",
                    sampler_state() != NULL ? (uint64_t)sampler_now() * SAMPLER_TICK_MS
                                            : FIGURE_UNKNOWN);
    return profiler_stop(err);
}

const struct handler handler_profile_stop = {
    .run = run, .journal = {.phase = "unhook", .record = profile_event_end}};

#include "agent/allocators/allocator.h"
#include "agent/commands/handler.h"
#include "agent/host/usage.h"
#include "common/os/limit.h"
#include "common/os/proc.h"

static void put_heap(json_t *result)
{
    struct heap_stats stats;
    struct error err;
    handler_put_allocator(result);
    if (allocator_read_stats(&stats, &err)) {
        json_put_figure(result, "heap_in_use_bytes", stats.in_use_bytes);
        json_put_figure(result, "heap_free_bytes", stats.free_bytes);
    } else {
        json_put_note(result, "the heap's figures are missing: %s", err.message);
    }
    ARRAY_FREE(&stats.arenas);
}

static bool run(const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    struct usage usage;
    if (!usage_read(&usage, err)) {
        return false;
    }
    struct buffer rollup = {0};
    uint64_t pss_bytes = proc_read(&rollup, PROC_SELF "/smaps_rollup")
                             ? proc_number(rollup.data, "Pss")
                             : FIGURE_UNKNOWN;
    buffer_free(&rollup);
    json_put_figure(result, "rss_bytes", usage.rss_bytes);
    json_put_figure(result, "pss_bytes", pss_bytes);
    json_put_figure(result, "swap_bytes", usage.swap_bytes);
    json_put_figure(result, "peak_rss_bytes", usage.peak_rss_bytes);
    json_put_figure(result, "virtual_bytes", usage.virtual_bytes);
    json_put_figure(result, "limit_bytes", limit_read().limit_bytes);
    json_put_figure(result, "threads", usage.threads);
    json_put_figure(result, "minor_faults", usage.minor_faults);
    json_put_figure(result, "major_faults", usage.major_faults);
    put_heap(result);
    return true;
}

const struct handler handler_native_stats = {.run = run};

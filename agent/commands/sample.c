#include "agent/allocators/choice.h"
#include "agent/dispatch/handler.h"
#include "agent/history/budget.h"
#include "agent/history/history.h"
#include "agent/history/reading.h"
#include "common/allocators/allocator.h"
#include "common/os/limit.h"
#include "common/os/pss.h"
#include "common/os/system.h"

enum {
    PSS_ONE_IN = 1000,
    PSS_BURST_NS = 20000000
};

static struct {
    int pid; /* a forked child starts anew */
    uint64_t bytes;
    uint64_t rss_bytes;
    uint64_t taken_ns;
    struct budget budget;
} pss;

/* Once its budget is spent, this repeats the last reading, unless RSS shows that to be outdated. */
static void put_pss(json_t *result, uint64_t rss_bytes)
{
    if (pss.pid != system_process_id()) {
        pss.pid = system_process_id();
        pss.budget = (struct budget){PSS_ONE_IN, PSS_BURST_NS, 0};
    }
    uint64_t now_ns = clock_now_ns();
    bool is_fresh = now_ns >= budget_ready_ns(&pss.budget);
    if (is_fresh) {
        uint64_t cost_ns = budget_cost_clock_ns();
        pss.bytes = pss_read(NULL, rss_bytes);
        pss.rss_bytes = rss_bytes;
        pss.taken_ns = now_ns;
        budget_spend(&pss.budget, now_ns, budget_cost_clock_ns() - cost_ns);
    }
    uint64_t drift_bytes = max_u64(rss_bytes, pss.rss_bytes) - min_u64(rss_bytes, pss.rss_bytes);
    if (pss.bytes != FIGURE_UNKNOWN && drift_bytes <= pss.bytes / 10) {
        json_put_figure(result, "pss_bytes", pss.bytes);
        json_put_figure(result, "pss_age_ms",
                        is_fresh ? 0 : (now_ns - pss.taken_ns) / NS_PER_MS + 1);
    }
}

static void put_remarks(json_t *result, const struct heap_reading *heap)
{
    if (heap->is_pending) {
        json_put_note(result, "the heap's free lists are long and still being read; ask again");
        return;
    }
    if (heap->in_use_bytes == FIGURE_UNKNOWN) {
        json_put_note(result, "the heap's figures could not be read; malloc_info says why");
        return;
    }
    json_put_figure(result, "heap_age_ms", heap->age_ms);
    if (allocator_note_left_out() != NULL) {
        json_put_note(result, "%s", allocator_note_left_out());
    }
    if (heap->uncounted != NULL) {
        json_put_note(result, "the heap's figures leave out %s, which does not tell them",
                      heap->uncounted);
    }
}

static bool run(const json_t *params, json_t *result, struct error *err)
{
    struct usage usage;
    if (!usage_read(&usage, err)) {
        return false;
    }
    json_put_figure(result, "time_ms", clock_wall_ms());
    json_put_figure(result, "rss_bytes", usage.rss_bytes);
    if (!json_get_flag(params, "no_pss")) {
        put_pss(result, usage.rss_bytes);
    }
    json_put_figure(result, "swap_bytes", usage.swap_bytes);
    json_put_figure(result, "threads", usage.threads);
    if (!json_get_flag(params, "no_limit")) {
        struct memory_limit limit = limit_read();
        json_put_figure(result, "limit_bytes", limit.limit_bytes);
        json_put_figure(result, "limit_used_bytes", limit.used_bytes);
    }
    struct heap_reading heap = reading_heap_polled(json_get_flag(params, "resident"));
    json_put_text(result, "allocator", allocator_active()->name);
    json_put_figure(result, "heap_in_use_bytes", heap.in_use_bytes);
    json_put_figure(result, "heap_free_bytes", heap.free_bytes);
    json_put_figure(result, "heap_reclaimable_bytes", heap.reclaimable_bytes);
    json_put_figure(result, "heap_pinned_bytes", heap.pinned_bytes);
    for (size_t i = 0; allocator_other(i) != NULL; i++) {
        results_add_other_allocator(result, allocator_other(i));
    }
    put_remarks(result, &heap);
    history_put_counters(result);
    return true;
}

const struct handler handler_sample = {.run = run, .asks_allocators = true};

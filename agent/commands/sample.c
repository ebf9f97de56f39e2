#include "agent/dispatch/handler.h"
#include "agent/history/history.h"
#include "agent/history/reading.h"
#include "common/allocators/allocator.h"
#include "common/os/limit.h"
#include "common/os/system.h"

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

const struct handler handler_sample = {.run = run};

#include "agent/allocators/allocator.h"
#include "agent/commands/handler.h"

static void put_arenas(json_t *result, const struct heap_stats *stats)
{
    json_t *list = json_put_array(result, "arenas");
    for (size_t i = 0; i < stats->arenas.count; i++) {
        const struct arena_stats *arena = &stats->arenas.items[i];
        json_t *item = json_push_object(list);
        json_put_figure(item, "arena", i);
        json_put_figure(item, "system_bytes", arena->system_bytes);
        json_put_figure(item, "in_use_bytes", arena->in_use_bytes);
        json_put_figure(item, "free_bytes", arena->free_bytes);
        json_put_figure(item, "free_chunks", arena->free_chunks);
        json_put_figure(item, "fast_bytes", arena->fast_bytes);
        json_put_figure(item, "top_bytes", arena->top_bytes);
    }
}

static void put_free_sizes(json_t *result, const struct heap_stats *stats)
{
    json_t *list = json_put_array(result, "free_by_size");
    for (size_t i = 0; i < FREE_SIZE_CLASSES; i++) {
        if (stats->free_by_size[i].chunks > 0) {
            json_t *item = json_push_object(list);
            json_put_figure(item, "from_bytes", UINT64_C(1) << i);
            json_put_figure(item, "to_bytes", (UINT64_C(2) << i) - 1);
            json_put_figure(item, "chunks", stats->free_by_size[i].chunks);
            json_put_figure(item, "bytes", stats->free_by_size[i].bytes);
        }
    }
}

static bool put_report(json_t *result, struct error *err)
{
    const struct allocator *allocator = allocator_active();
    if (allocator->write_report == NULL) {
        return allocator_unsupported(allocator, "get a report from", err);
    }
    struct buffer report = {0};
    bool ok = allocator->write_report(&report, err);
    json_object_set_new(result, "raw", json_stringn(buffer_text(&report), report.size));
    buffer_free(&report);
    return ok;
}

static bool run(const json_t *params, json_t *result, struct error *err)
{
    handler_put_allocator(result);
    if (json_get_flag(params, "raw")) {
        return put_report(result, err);
    }
    struct heap_stats stats;
    bool ok = allocator_read_stats(&stats, err);
    if (ok) {
        json_put_figure(result, "in_use_bytes", stats.in_use_bytes);
        json_put_figure(result, "free_bytes", stats.free_bytes);
        json_put_figure(result, "system_bytes", stats.system_bytes);
        json_put_figure(result, "mapped_blocks", stats.mapped_blocks);
        json_put_figure(result, "mapped_bytes", stats.mapped_bytes);
        put_arenas(result, &stats);
        put_free_sizes(result, &stats);
    }
    ARRAY_FREE(&stats.arenas);
    return ok;
}

const struct handler handler_malloc_info = {.run = run};

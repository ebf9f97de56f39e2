#include "common/allocators/allocator.h"
#include "protocol/results/results.h"

static void put_arenas(json_t *result, const struct heap_stats *stats)
{
    json_t *list = json_put_array(result, "arenas");
    for (size_t i = 0; i < stats->arenas.count; i++) {
        const struct arena_stats *arena = &stats->arenas.items[i];
        json_t *item = json_push_object(list);
        json_put_figure(item, "arena", max_u64(arena->number, i));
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

static void put_size_classes(json_t *result, const struct heap_stats *stats)
{
    json_t *list = stats->size_classes.count > 0 ? json_put_array(result, "size_classes") : NULL;
    for (size_t i = 0; i < stats->size_classes.count; i++) {
        const struct size_class_stats *size_class = &stats->size_classes.items[i];
        json_t *item = json_push_object(list);
        json_put_figure(item, "size_bytes", size_class->size_bytes);
        json_put_figure(item, "blocks", size_class->blocks);
        json_put_figure(item, "in_use_bytes", size_class->blocks * size_class->size_bytes);
        json_put_figure(item, "free_bytes", size_class->free_bytes);
    }
}

static void put_own_figures(json_t *result, const struct heap_stats *stats)
{
    json_t *own = stats->own[0].key != NULL ? json_put_object(result, "own") : NULL;
    for (size_t i = 0; i < MAX_OWN_FIGURES && stats->own[i].key != NULL; i++) {
        json_put_figure(own, stats->own[i].key, stats->own[i].value);
    }
}

static bool put_report(const struct allocator *allocator, json_t *part, struct error *err)
{
    if (allocator->write_report == NULL) {
        return allocator_unsupported(allocator, "get a report from", err);
    }
    struct buffer report = {0};
    bool ok = allocator->write_report(allocator, &report, err);
    if (ok) {
        /* jemalloc's report repeats its options, which need not be UTF-8. */
        json_t *text = json_stringn(buffer_text(&report), report.size);
        json_object_set_new(part, "raw", text != NULL ? text : json_text(buffer_text(&report)));
    }
    buffer_free(&report);
    return ok;
}

static bool put_stats(const struct allocator *allocator, json_t *part, json_t *result,
                      struct error *err)
{
    struct heap_stats stats;
    bool ok = allocator_read_stats(allocator, &stats, err);
    if (ok) {
        json_put_figure(part, "in_use_bytes", stats.in_use_bytes);
        json_put_figure(part, "free_bytes", stats.free_bytes);
        json_put_figure(part, "system_bytes", stats.system_bytes);
        json_put_figure(part, "mapped_blocks", stats.mapped_blocks);
        json_put_figure(part, "mapped_bytes", stats.mapped_bytes);
        put_own_figures(part, &stats);
        put_arenas(part, &stats);
        put_free_sizes(part, &stats);
        put_size_classes(part, &stats);
    }
    if (ok && stats.note != NULL) {
        json_put_note(result, "%s", stats.note);
    }
    allocator_free_stats(&stats);
    return ok;
}

bool results_malloc_info(const json_t *params, json_t *result, struct error *err)
{
    bool raw = json_get_flag(params, "raw");
    results_put_allocator(result);
    if (!(raw ? put_report(allocator_active(), result, err)
              : put_stats(allocator_active(), result, result, err))) {
        return false;
    }
    for (size_t i = 0; allocator_other(i) != NULL; i++) {
        const struct allocator *other = allocator_other(i);
        json_t *part = results_add_other_allocator(result, other);
        struct error failure;
        if (!(raw ? put_report(other, part, &failure) : put_stats(other, part, result, &failure))) {
            json_put_note(result, "%s", failure.message);
        } else if (raw) {
            json_put_note(result, "%s is in the process too; --json has its report", other->name);
        }
    }
    return true;
}

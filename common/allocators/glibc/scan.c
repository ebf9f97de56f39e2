/* Reads the free lists of a running host, a slice at a time. Under an arena's lock the chunks are
 * only listed. Where that takes several slices the host may move a chunk to a list that is still to
 * be read, so a set of addresses sees to it that no byte counts twice.
 */
#include "common/allocators/glibc/scan.h"

#include "common/os/limit.h"
#include "common/os/subject.h"
#include "common/os/system.h"

#define MIN_ROOM_BYTES (4 * MIB)

enum {
    FIRST_BATCH_CHUNKS = 48,
    MAX_BATCH_CHUNKS = 16384,
    CHUNKS_PER_CLOCK_READ = 8
};

static struct glibc_scan *open_scan(struct heap_scan *handle, struct error *err)
{
    const struct glibc_layout *layout = glibc_layout(err);
    if (layout == NULL) {
        return NULL;
    }
    struct glibc_scan *scan = handle->state = memory_alloc(sizeof *scan);
    if (scan == NULL) {
        error_no_memory(err);
        return NULL;
    }
    arena_list arenas = {0};
    bool ok = arena_list_all(layout, &arenas, err);
    for (size_t i = 0; ok && i < arenas.count; i++) {
        ok = ARRAY_PUSH(&scan->arenas, (struct scanned_arena){.arena = {.layout = layout,
                                                                        .address = arenas.items[i],
                                                                        .number = i}}) ||
             error_no_memory(err);
    }
    ARRAY_FREE(&arenas);
    if (!ok) {
        return NULL;
    }
    scan->layout = layout;
    return scan;
}

void glibc_end_scan(struct heap_scan *handle)
{
    struct glibc_scan *scan = handle->state;
    if (scan == NULL) {
        return;
    }
    for (size_t i = 0; i < scan->arenas.count; i++) {
        ARRAY_FREE(&scan->arenas.items[i].arena.heaps);
        free_set_free(&scan->arenas.items[i].set);
    }
    ARRAY_FREE(&scan->arenas);
    ARRAY_FREE(&scan->batch);
    allocator_free_stats(&scan->stats);
    memory_free(scan);
    handle->state = NULL;
}

static enum bin_status list_chunks(struct glibc_scan *scan, struct scanned_arena *scanned,
                                   uint64_t deadline_ns, struct error *err)
{
    const struct arena *arena = &scanned->arena;
    if (!bins_check_top(arena, err)) {
        return BIN_FAILED;
    }
    struct range top = {arena->top, arena->top != 0 ? arena->top + chunk_size(arena->top) : 0};
    scanned->top = top;
    scanned->ends_at_break = arena->number == 0 && scan->layout->home.is_program_break(top.end);
    bins_resume(&scan->reader, arena);
    for (scan->batch.count = 0; scan->batch.count < MAX_BATCH_CHUNKS;) {
        if (!ARRAY_RESERVE(&scan->batch, max_u64(scan->batch.count + 1, FIRST_BATCH_CHUNKS))) {
            error_no_memory(err);
            return BIN_FAILED;
        }
        enum bin_status status =
            bins_next(&scan->reader, arena, &scan->batch.items[scan->batch.count], err);
        if (status != BIN_CHUNK) {
            return status;
        }
        if (++scan->batch.count % CHUNKS_PER_CLOCK_READ == 0 && clock_now_ns() >= deadline_ns) {
            break;
        }
    }
    return BIN_CHUNK;
}

static void count_batch(struct glibc_scan *scan, struct free_set *set)
{
    for (size_t i = 0; i < scan->batch.count; i++) {
        const struct free_chunk *chunk = &scan->batch.items[i];
        struct range range = {chunk->address, chunk->address + chunk->size};
        uint64_t fresh = set != NULL ? free_set_add(set, range) : chunk->size;
        int size_class = 63 - __builtin_clzll(chunk->size);
        scan->reader.has_changed = scan->reader.has_changed || fresh != chunk->size;
        scan->arena_totals.free_bytes += fresh;
        scan->arena_totals.free_chunks += fresh > 0 ? 1 : 0;
        scan->arena_totals.fast_bytes += chunk->backward == 0 ? fresh : 0;
        scan->stats.free_by_size[size_class].chunks += fresh > 0 ? 1 : 0;
        scan->stats.free_by_size[size_class].bytes += fresh;
    }
}

struct recount {
    const struct arena *arena;
    uint64_t bytes;
};

static void count_if_kept(void *context, struct range run)
{
    struct recount *recount = context;
    struct range kept = arena_clip(recount->arena, run);
    recount->bytes += kept.end - kept.start;
}

/* Chunks of an early slice may have gone into the top since, and back to the system. */
static bool finish_arena(struct glibc_scan *scan, struct scanned_arena *scanned, bool has_set)
{
    struct arena_stats *arena_totals = &scan->arena_totals;
    arena_totals->system_bytes = scanned->arena.system_bytes;
    arena_totals->top_bytes = scanned->top.end - scanned->top.start;
    arena_totals->free_bytes += arena_totals->top_bytes;
    if (has_set) {
        free_set_add(&scanned->set, scanned->top);
    }
    if (scan->slices > 1) {
        struct recount recount = {&scanned->arena, 0};
        if (!free_set_each_run(&scanned->set, count_if_kept, &recount)) {
            return false;
        }
        scan->reader.has_changed =
            scan->reader.has_changed || recount.bytes != arena_totals->free_bytes;
        arena_totals->free_bytes = recount.bytes;
    }
    if (scan->reader.has_changed) {
        scan->stats.note = "the process changed its free lists while they were read, so a chunk "
                           "counts as free if it was so when its turn came";
    }
    arena_totals->in_use_bytes = arena_totals->system_bytes - arena_totals->free_bytes;
    scan->stats.system_bytes += arena_totals->system_bytes;
    scan->stats.free_bytes += arena_totals->free_bytes;
    return !scanned->set.failed && ARRAY_PUSH(&scan->stats.arenas, *arena_totals);
}

/* The set takes up to 1/128 of the heap, which must not be what a process is killed for. */
static bool check_room(struct glibc_scan *scan, uint64_t more_bytes, struct error *err)
{
    uint64_t before = scan->room_checked_bytes;
    scan->room_checked_bytes += more_bytes;
    if (before / MIB == scan->room_checked_bytes / MIB) {
        return true;
    }
    uint64_t room = limit_read().room_bytes;
    return room >= MIN_ROOM_BYTES ||
           error_set(err, ERROR_NO_MEMORY,
                     "the free lists were not read to the end, because the memory limit leaves "
                     "only %s",
                     units_bytes(room).text);
}

static bool scan_slice(struct glibc_scan *scan, bool for_survey, struct error *err)
{
    struct scanned_arena *scanned = &scan->arenas.items[scan->stats.arenas.count];
    uint64_t deadline_ns = 0;
    if (!arena_begin_slice(&scanned->arena, &deadline_ns, err)) {
        return false;
    }
    enum bin_status status = list_chunks(scan, scanned, deadline_ns, err);
    arena_end_slice(&scanned->arena, status == BIN_CHUNK);
    if (status == BIN_FAILED) {
        return false;
    }
    scan->slices++;
    bool has_set = for_survey || scan->slices > 1 || status == BIN_CHUNK;
    size_t words = scanned->set.words.count;
    count_batch(scan, has_set ? &scanned->set : NULL);
    if (!check_room(scan, (scanned->set.words.count - words) * sizeof(uint64_t), err)) {
        return false;
    }
    if (status == BIN_CHUNK) {
        return !scanned->set.failed || error_no_memory(err);
    }
    bool ok = finish_arena(scan, scanned, has_set);
    if (!for_survey) {
        free_set_free(&scanned->set);
    }
    scan->reader = (struct bin_reader){0};
    scan->arena_totals = (struct arena_stats){0};
    scan->slices = 0;
    return ok || error_no_memory(err);
}

static bool add_area(struct heap_survey *survey, struct range range, uint64_t arena)
{
    uint64_t page = system_page_size();
    return ARRAY_PUSH(
        &survey->areas,
        (struct heap_area){{align_down(range.start, page), align_up(range.end, page)}, arena});
}

/* Finding every segment would take a walk of all chunks under the lock. */
static bool add_scattered(const struct scanned_arena *scanned, const struct maps *maps,
                          struct heap_survey *survey)
{
    uint64_t base = glibc_first_chunk(scanned->arena.layout);
    struct range top = scanned->top;
    const struct mapping *first = maps_find(maps, base);
    const struct mapping *last = maps_find(maps, top.start);
    survey->note = "the main arena is not contiguous, so the line between the heap and other "
                   "anonymous memory is approximate";
    if (first != NULL && !add_area(survey, (struct range){base, first->end}, 0)) {
        return false;
    }
    uint64_t lowest = top.start - min_u64(top.start, scanned->arena.system_bytes);
    return last == NULL || last == first ||
           add_area(survey, (struct range){max_u64(last->start, lowest), top.end}, 0);
}

bool scan_list_areas(const struct glibc_scan *scan, const struct maps *maps,
                     struct heap_survey *survey)
{
    bool ok = true;
    for (size_t i = 0; ok && i < scan->arenas.count; i++) {
        const struct scanned_arena *scanned = &scan->arenas.items[i];
        for (size_t at = 0; ok && at < scanned->arena.heaps.count; at++) {
            const struct heap_segment *heap = &scanned->arena.heaps.items[at];
            ok = add_area(survey, (struct range){heap->range.start, heap->writable_end}, i);
        }
        if (ok && scanned->arena.scattered && scanned->top.end != 0 && maps != NULL) {
            ok = add_scattered(scanned, maps, survey);
        }
    }
    ARRAY_SORT(&survey->areas, array_compare_keys);
    return ok;
}

bool scan_find_mapped(const struct glibc_scan *scan, const struct maps *maps,
                      const struct heap_survey *survey, mapped_list *found, struct error *err)
{
    range_list skipped = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < survey->areas.count; i++) {
        ok = ARRAY_PUSH(&skipped, survey->areas.items[i].range) || error_no_memory(err);
    }
    ok = ok && mapped_find(scan->layout, maps, &skipped, found, err);
    ARRAY_FREE(&skipped);
    return ok;
}

static bool count_mapped(struct glibc_scan *scan, struct error *err)
{
    struct heap_stats *stats = &scan->stats;
    stats->mapped_blocks = glibc_mapped_blocks(scan->layout);
    stats->mapped_bytes = glibc_mapped_bytes(scan->layout);
    if (!glibc_counts_may_be_wrong(scan->layout)) {
        return true;
    }
    struct maps maps = {0};
    struct heap_survey survey = {0};
    mapped_list found = {0};
    bool ok = subject_read_maps(&maps, "maps", err) &&
              (scan_list_areas(scan, &maps, &survey) || error_no_memory(err)) &&
              scan_find_mapped(scan, &maps, &survey, &found, err);
    stats->mapped_blocks = found.count;
    stats->mapped_bytes = mapped_total_bytes(scan->layout, &found);
    ARRAY_FREE(&found);
    ARRAY_FREE(&survey.areas);
    maps_free(&maps);
    return ok;
}

bool glibc_scan(struct heap_scan *handle, uint64_t deadline_ns, struct error *err)
{
    struct glibc_scan *scan = handle->state != NULL ? handle->state : open_scan(handle, err);
    if (scan == NULL) {
        return false;
    }
    while (scan->stats.arenas.count < scan->arenas.count) {
        if (!scan_slice(scan, handle->for_survey, err)) {
            return false;
        }
        if (scan->stats.arenas.count < scan->arenas.count && clock_now_ns() >= deadline_ns) {
            return true;
        }
    }
    if (!count_mapped(scan, err)) {
        return false;
    }
    handle->is_done = true;
    handle->free_bytes = scan->stats.free_bytes;
    handle->in_use_bytes = scan->stats.system_bytes + scan->stats.mapped_bytes - handle->free_bytes;
    return true;
}

bool glibc_read_stats(const struct allocator *self, struct heap_stats *stats, struct error *err)
{
    (void)self;
    struct heap_scan handle = {0};
    bool ok = glibc_scan(&handle, UINT64_MAX, err);
    if (ok) {
        struct glibc_scan *scan = handle.state;
        *stats = scan->stats;
        scan->stats = (struct heap_stats){0};
        stats->in_use_bytes = handle.in_use_bytes;
        stats->system_bytes = handle.in_use_bytes + handle.free_bytes;
        stats->reclaimable_bytes = stats->pinned_bytes = FIGURE_UNKNOWN;
    }
    glibc_end_scan(&handle);
    return ok;
}

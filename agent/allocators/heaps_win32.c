#include "agent/allocators/heaps_win32.h"

#include <inttypes.h>

#include "agent/process/stop_world_win32.h"
#include "common/heap/catalog.h"

enum {
    CHECK_ENTRIES = 1 << 12
};

struct walk {
    struct heaps *heaps;
    HANDLE heap;
    struct arena_stats arena;
    uint64_t busy_bytes;
    struct heap_span *recent;
};

static uint64_t allocation_of(const struct mapping *mapping)
{
    return mapping->start - mapping->offset;
}

static bool add_span(struct walk *walk, size_t position)
{
    struct heaps *heaps = walk->heaps;
    const struct mapping *list = heaps->maps.list.items;
    uint64_t base = allocation_of(&list[position]);
    struct heap_span span = {
        .range = {base, base}, .heap = walk->arena.number, .entries = {UINT64_MAX, 0}};
    while (position > 0 && allocation_of(&list[position - 1]) == base) {
        position--;
    }
    for (; position < heaps->maps.list.count && allocation_of(&list[position]) == base;
         position++) {
        span.range.end = list[position].end;
        span.committed_bytes +=
            list[position].committed ? list[position].end - list[position].start : 0;
        heaps->span_of_mapping[position] = (uint32_t)heaps->spans.count + 1;
    }
    span.has_header = range_holds(span.range, (uintptr_t)walk->heap);
    walk->arena.system_bytes += span.committed_bytes;
    return ARRAY_PUSH(&heaps->spans, span);
}

static bool fail_damaged(const struct walk *walk, uint64_t address, struct error *err)
{
    error_set(err, ERROR_CORRUPT_HEAP, "heap %" PRIu64 " cannot be walked past 0x%" PRIx64,
              walk->arena.number, address);
    return error_hint(err, "the program may have written beyond a block, or to a freed one");
}

static struct heap_span *find_span(struct walk *walk, uint64_t address, struct error *err)
{
    if (walk->recent != NULL && range_holds(walk->recent->range, address)) {
        return walk->recent;
    }
    struct heaps *heaps = walk->heaps;
    const struct mapping *mapping = maps_find(&heaps->maps, address);
    if (mapping == NULL) {
        fail_damaged(walk, address, err);
        return NULL;
    }
    size_t position = (size_t)(mapping - heaps->maps.list.items);
    if (heaps->span_of_mapping[position] == 0 && !add_span(walk, position)) {
        error_no_memory(err);
        return NULL;
    }
    walk->recent = &heaps->spans.items[heaps->span_of_mapping[position] - 1];
    return walk->recent;
}

static void count_free(struct walk *walk, uint64_t bytes)
{
    unsigned size_class = 63 - (unsigned)__builtin_clzll(bytes | 1);
    walk->heaps->stats->free_by_size[size_class].chunks++;
    walk->heaps->stats->free_by_size[size_class].bytes += bytes;
    walk->arena.free_chunks++;
    walk->arena.free_bytes += bytes;
}

static bool count_block(struct walk *walk, const PROCESS_HEAP_ENTRY *entry, struct error *err)
{
    struct heap_span *span = walk->recent;
    uint64_t address = (uintptr_t)entry->lpData;
    /* An entry has only 32 bits for the size. */
    uint64_t size =
        span->committed_bytes > UINT32_MAX ? HeapSize(walk->heap, 0, entry->lpData) : entry->cbData;
    if (size > span->range.end - address || address % HEAP_WORD_BYTES != 0) {
        return fail_damaged(walk, address, err);
    }
    walk->heaps->blocks++;
    walk->heaps->requested_bytes += size;
    walk->busy_bytes += size + entry->cbOverhead;
    struct range block = {address, address + align_up(max_u64(size, 1), HEAP_WORD_BYTES)};
    span->entries.start = min_u64(span->entries.start, block.start);
    span->entries.end = max_u64(span->entries.end, block.end);
    return !walk->heaps->with_blocks || ARRAY_PUSH(&span->blocks, block) || error_no_memory(err);
}

static bool count_entry(struct walk *walk, const PROCESS_HEAP_ENTRY *entry, struct error *err)
{
    /* An empty uncommitted range starts beyond its region. */
    if ((entry->wFlags & PROCESS_HEAP_UNCOMMITTED_RANGE) != 0) {
        return true;
    }
    if (find_span(walk, (uintptr_t)entry->lpData, err) == NULL) {
        return false;
    }
    if ((entry->wFlags & PROCESS_HEAP_ENTRY_BUSY) != 0) {
        return count_block(walk, entry, err);
    }
    if ((entry->wFlags & PROCESS_HEAP_REGION) == 0) {
        uint64_t address = (uintptr_t)entry->lpData;
        walk->recent->entries.start = min_u64(walk->recent->entries.start, address);
        count_free(walk, min_u64((uint64_t)entry->cbData + entry->cbOverhead,
                                 walk->recent->range.end - address));
    }
    return true;
}

static bool read_heap(struct heaps *heaps, size_t number, struct error *err)
{
    struct walk walk = {
        .heaps = heaps,
        .heap = stop_world_heap(number),
        .arena = {.number = number, .fast_bytes = FIGURE_UNKNOWN, .top_bytes = FIGURE_UNKNOWN}};
    PROCESS_HEAP_ENTRY entry = {0};
    if (find_span(&walk, (uintptr_t)walk.heap, err) == NULL) {
        return false;
    }
    for (uint64_t done = 1; HeapWalk(walk.heap, &entry); done++) {
        if (!count_entry(&walk, &entry, err)) {
            return false;
        }
        if (done % CHECK_ENTRIES == 0) {
            stop_world_check();
        }
    }
    if (GetLastError() != ERROR_NO_MORE_ITEMS) {
        return fail_damaged(&walk, (uintptr_t)entry.lpData, err);
    }
    /* A free entry may cover pages that are not committed. */
    struct arena_stats *arena = &walk.arena;
    arena->free_bytes = min_u64(
        arena->free_bytes, arena->system_bytes - min_u64(walk.busy_bytes, arena->system_bytes));
    arena->in_use_bytes = arena->system_bytes - arena->free_bytes;
    heaps->stats->system_bytes += arena->system_bytes;
    heaps->stats->in_use_bytes += arena->in_use_bytes;
    heaps->stats->free_bytes += arena->free_bytes;
    return ARRAY_PUSH(&heaps->stats->arenas, *arena) || error_no_memory(err);
}

const char *heaps_note_left_out(void)
{
    static const char *const reasons[HEAP_KINDS] = {
        [HEAP_KIND_UNSERIALIZED] = "made with HEAP_NO_SERIALIZE",
        [HEAP_KIND_SHARED] = "in shared memory",
        [HEAP_KIND_READ_ONLY] = "kept read-only",
        [HEAP_KIND_UNKNOWN] = "of an unknown kind",
    };
    static char note[256];
    struct left_out_heaps left_out = stop_world_left_out();
    const char *lead = COVERAGE_NOTE "partial: heaps that cannot be locked are left out, and "
                                     "count as other memory: ";
    size_t length = 0;
    for (size_t kind = 0; kind < HEAP_KINDS; kind++) {
        if (left_out.of_kind[kind] > 0) {
            length +=
                (size_t)snprintf(note + length, sizeof note - length, "%s%zu %s",
                                 length == 0 ? lead : ", ", left_out.of_kind[kind], reasons[kind]);
        }
    }
    return length > 0 ? note : NULL;
}

bool heaps_read(void *context, struct error *err)
{
    struct heaps *heaps = context;
    heaps->stats->system_bytes = heaps->stats->in_use_bytes = heaps->stats->free_bytes = 0;
    heaps->stats->note = heaps_note_left_out();
    if (!stop_world_check_settled(err) || !maps_read(&heaps->maps, NULL, "maps", err)) {
        return false;
    }
    heaps->span_of_mapping = memory_alloc(heaps->maps.list.count * sizeof(uint32_t));
    if (heaps->span_of_mapping == NULL) {
        return error_no_memory(err);
    }
    bool ok = true;
    for (size_t i = 0; ok && stop_world_heap(i) != NULL; i++) {
        ok = read_heap(heaps, i, err);
    }
    return ok;
}

void heaps_free(struct heaps *heaps)
{
    for (size_t i = 0; i < heaps->spans.count; i++) {
        ARRAY_FREE(&heaps->spans.items[i].blocks);
    }
    ARRAY_FREE(&heaps->spans);
    maps_free(&heaps->maps);
    memory_free(heaps->span_of_mapping);
}

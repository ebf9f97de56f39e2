/* Lists the arenas and their heaps. It follows heap_info of glibc's malloc/arena.c. */
#include <inttypes.h>

#include "common/allocators/glibc/glibc.h"
#include "common/os/subject.h"

enum {
    ARENA_NOT_CONTIGUOUS = 2
};
/* Offsets in the header of a secondary arena's heap. */
enum {
    HEAP_PREVIOUS_OFFSET = 8,
    HEAP_SIZE_OFFSET = 16,
    HEAP_WRITABLE_OFFSET = 24
};

bool arena_missing(uint64_t address, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED,
                     "the core file lacks a part of the heap at 0x%" PRIx64
                     "; the program may have marked it MADV_DONTDUMP",
                     address);
}

bool arena_was_changing(const struct arena *arena)
{
    /* Its first member is its lock. */
    return subject_is_core() && peek_int(arena->address) != 0;
}

bool arena_damaged(const struct arena *arena, uint64_t address, const char *what, struct error *err)
{
    if (subject_is_core() && !peek_is_readable(address)) {
        return arena_missing(address, err);
    }
    error_set(err, ERROR_CORRUPT_HEAP, "the heap is damaged at 0x%" PRIx64 " in arena %zu: %s",
              address, arena->number, what);
    if (arena->address != 0 && arena_was_changing(arena)) {
        return error_hint(err,
                          "a thread was inside malloc or free in this arena; threads shows it. "
                          "If it aborted there, the program wrote outside a block or into a "
                          "freed one; if not, its change was only half done");
    }
    return error_hint(err, "the program wrote outside a block or into a freed one; run it under "
                           "valgrind or AddressSanitizer");
}

bool arena_list_all(const struct glibc_layout *layout, arena_list *arenas, struct error *err)
{
    uint64_t arena = layout->main_arena;
    do {
        if (!ARRAY_PUSH(arenas, arena)) {
            return error_no_memory(err);
        }
        uint64_t next = glibc_next_arena(layout, arena);
        if (next == 0 || arenas->count > UINT16_MAX) {
            return arena_damaged(&(struct arena){.number = arenas->count - 1}, arena,
                                 "the list of arenas is broken", err);
        }
        arena = next;
    } while (arena != layout->main_arena);
    /* glibc links a new arena in front. Reversed, an arena keeps its number for life. */
    for (size_t low = 1, high = arenas->count - 1; low < high; low++, high--) {
        arena = arenas->items[low];
        arenas->items[low] = arenas->items[high];
        arenas->items[high] = arena;
    }
    return true;
}

struct range arena_clip(const struct arena *arena, struct range range)
{
    if (arena->scattered) {
        return range; /* it gives nothing back but its top */
    }
    size_t rank = arena->heaps.count == 1 ? 1 : ARRAY_RANK(&arena->heaps, range.start);
    uint64_t end = rank > 0 && range_holds(arena->heaps.items[rank - 1].range, range.start)
                       ? arena->heaps.items[rank - 1].range.end
                       : range.start;
    return (struct range){range.start, min_u64(range.end, end)};
}

bool arena_holds(const struct arena *arena, uint64_t chunk, uint64_t size)
{
    if (chunk % CHUNK_HEADER_BYTES != 0 || size % CHUNK_HEADER_BYTES != 0 ||
        size > arena->system_bytes) {
        return false;
    }
    if (arena->scattered) {
        return peek_is_readable(chunk + 8) && peek_is_readable(chunk + size - 8);
    }
    size_t rank = arena->heaps.count == 1 ? 1 : ARRAY_RANK(&arena->heaps, chunk);
    return rank > 0 && range_holds(arena->heaps.items[rank - 1].range, chunk) &&
           size <= arena->heaps.items[rank - 1].range.end - chunk;
}

static bool is_heap_of(const struct arena *arena, uint64_t heap)
{
    return heap % MIB == 0 && peek_is_readable(heap) && peek_word(heap) == arena->address &&
           peek_word(heap + HEAP_SIZE_OFFSET) <= peek_word(heap + HEAP_WRITABLE_OFFSET) &&
           peek_is_readable(heap + peek_word(heap + HEAP_SIZE_OFFSET) - 8) &&
           /* The block index is sized by this. A heap is aligned to its greatest size. */
           peek_word(heap + HEAP_WRITABLE_OFFSET) <= (heap & -heap) &&
           peek_is_readable(heap + peek_word(heap + HEAP_WRITABLE_OFFSET) - 8);
}

static uint64_t find_top_heap(const struct arena *arena)
{
    /* A heap is aligned to its greatest size: 64 MiB, or four huge pages of any size. */
    for (uint64_t alignment = 8 * MIB; alignment <= 64 * GIB; alignment *= 2) {
        uint64_t heap = align_down(arena->top, alignment);
        if (is_heap_of(arena, heap) && arena->top - heap < peek_word(heap + HEAP_SIZE_OFFSET)) {
            return heap;
        }
    }
    return 0;
}

static bool read_secondary_heaps(struct arena *arena, struct error *err)
{
    uint64_t header_bytes = arena->address % 4096;
    uint64_t total = 0;
    for (uint64_t heap = find_top_heap(arena);
         heap != 0 && total < arena->system_bytes && is_heap_of(arena, heap);
         heap = peek_word(heap + HEAP_PREVIOUS_OFFSET)) {
        uint64_t used =
            header_bytes + (heap + header_bytes == arena->address ? arena->layout->arena_bytes : 0);
        struct heap_segment segment = {{heap, heap + peek_word(heap + HEAP_SIZE_OFFSET)},
                                       align_up(heap + used, CHUNK_HEADER_BYTES),
                                       heap + peek_word(heap + HEAP_WRITABLE_OFFSET)};
        if (!ARRAY_PUSH(&arena->heaps, segment)) {
            return error_no_memory(err);
        }
        total += max_u64(segment.range.end - heap, 1);
    }
    ARRAY_SORT(&arena->heaps, array_compare_keys);
    return total == arena->system_bytes || (total > 0 && arena_was_changing(arena)) ||
           arena_damaged(arena, arena->address, "its heaps do not add up to its size", err);
}

static bool read_arena(struct arena *arena, struct error *err)
{
    const struct glibc_layout *layout = arena->layout;
    arena->top = peek_word(arena->address + layout->top_offset);
    arena->system_bytes = peek_word(arena->address + layout->system_offset);
    arena->scattered =
        arena->number == 0 && (peek_int(arena->address + 4) & ARENA_NOT_CONTIGUOUS) != 0;
    arena->heaps.count = 0;
    if (arena->system_bytes == 0) {
        arena->top = 0;
        return true;
    }
    if (arena->number > 0 && !read_secondary_heaps(arena, err)) {
        return false;
    }
    uint64_t base = glibc_first_chunk(layout);
    uint64_t end = base + arena->system_bytes;
    if (arena->number == 0 && !arena->scattered &&
        !ARRAY_PUSH(&arena->heaps,
                    (struct heap_segment){{base, end}, align_up(base, CHUNK_HEADER_BYTES), end})) {
        return error_no_memory(err);
    }
    return true;
}

bool arena_begin_slice(struct arena *arena, uint64_t *deadline_ns, struct error *err)
{
    const struct glibc_home *home = &arena->layout->home;
    if (home->lock != NULL && !home->lock(arena->address, arena->number, err)) {
        return false;
    }
    *deadline_ns = clock_now_ns() + ARENA_SLICE_NS;
    if (!read_arena(arena, err)) {
        arena_end_slice(arena, false);
        return false;
    }
    return true;
}

void arena_end_slice(const struct arena *arena, bool goes_on)
{
    if (arena->layout->home.unlock != NULL) {
        arena->layout->home.unlock(arena->address, goes_on);
    }
}

bool arena_each(bool (*visit)(const struct arena *arena, void *context, struct error *err),
                void *context, struct error *err)
{
    struct arena arena = {.layout = glibc_layout(err)};
    arena_list arenas = {0};
    bool ok = arena.layout != NULL && arena_list_all(arena.layout, &arenas, err);
    for (; ok && arena.number < arenas.count; arena.number++) {
        arena.address = arenas.items[arena.number];
        ok = read_arena(&arena, err) && visit(&arena, context, err);
    }
    ARRAY_FREE(&arena.heaps);
    ARRAY_FREE(&arenas);
    return ok;
}

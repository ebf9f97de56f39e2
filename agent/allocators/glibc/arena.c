#include <inttypes.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/allocators/glibc/glibc.h"
#include "common/os/system.h"

enum {
    LOCK_TIMEOUT_MS = 2000,
    ARENA_NOT_CONTIGUOUS = 2
};
/* Offsets in the header of a secondary arena's heap. */
enum {
    HEAP_PREVIOUS_OFFSET = 8,
    HEAP_SIZE_OFFSET = 16,
    HEAP_WRITABLE_OFFSET = 24
};
/* The states of glibc's internal lock. */
enum {
    UNLOCKED,
    LOCKED,
    CONTENDED
};

bool arena_damaged(const struct arena *arena, uint64_t address, const char *what, struct error *err)
{
    error_set(err, ERROR_CORRUPT_HEAP, "the heap is damaged at 0x%" PRIx64 " in arena %zu: %s",
              address, arena->number, what);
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

bool arena_lock(uint64_t arena, size_t number, struct error *err)
{
    _Atomic int *lock = peek_pointer(arena);
    int expected = UNLOCKED;
    if (atomic_compare_exchange_strong(lock, &expected, LOCKED)) {
        return true;
    }
    uint64_t deadline_ns = clock_after_ms(LOCK_TIMEOUT_MS);
    /* Giving up leaves the lock CONTENDED, so its holder still wakes the next in line. */
    while (atomic_exchange(lock, CONTENDED) != UNLOCKED) {
        if (clock_now_ns() > deadline_ns) {
            error_set(err, ERROR_BUSY, "arena %zu has been locked for %d ms", number,
                      LOCK_TIMEOUT_MS);
            return error_hint(err, "try again; if it stays so, a thread is stuck inside malloc");
        }
        syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, CONTENDED,
                &(struct timespec){.tv_nsec = 100000000});
    }
    return true;
}

void arena_unlock(uint64_t arena)
{
    _Atomic int *lock = peek_pointer(arena);
    if (atomic_exchange(lock, UNLOCKED) == CONTENDED) {
        syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
    }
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
    return total == arena->system_bytes ||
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

bool arena_each(bool lock,
                bool (*visit)(const struct arena *arena, void *context, struct error *err),
                void *context, struct error *err)
{
    struct arena arena = {.layout = glibc_layout(err)};
    arena_list arenas = {0};
    bool ok = arena.layout != NULL && arena_list_all(arena.layout, &arenas, err);
    for (; ok && arena.number < arenas.count; arena.number++) {
        arena.address = arenas.items[arena.number];
        if (lock && !arena_lock(arena.address, arena.number, err)) {
            ok = false;
            break;
        }
        ok = read_arena(&arena, err) && visit(&arena, context, err);
        if (lock) {
            arena_unlock(arena.address);
        }
    }
    ARRAY_FREE(&arena.heaps);
    ARRAY_FREE(&arenas);
    return ok;
}

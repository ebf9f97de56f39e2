/* Does for one chunk what malloc_consolidate() in glibc's malloc/malloc.c does for all at once. A
 * chunk in a fast bin counts as in use for its neighbours, and keeps a link on its page, so no page
 * of it can be released before it is merged. All that will be written to is checked first.
 */
#include <stdatomic.h>

#include "agent/allocators/glibc/live.h"
#include "common/allocators/glibc/bins.h"

enum {
    /* A large bin links the first chunk of each size to those of the next sizes. */
    LARGE_BYTES = 1024,
    LINK_SMALLER = 32,
    LINK_LARGER = 40,
    LARGE_HEADER_BYTES = 48
};

static void store(uint64_t address, uint64_t value)
{
    *(volatile uint64_t *)peek_pointer(address) = value;
}

static bool leads_its_size(uint64_t chunk)
{
    return chunk_size(chunk) >= LARGE_BYTES && peek_word(chunk + LINK_SMALLER) != 0;
}

static bool can_unlink(const struct arena *arena, uint64_t chunk)
{
    if (!bins_is_chunk(arena, chunk) || peek_word(chunk + chunk_size(chunk)) != chunk_size(chunk) ||
        !bins_is_linked(arena, chunk)) {
        return false;
    }
    if (!leads_its_size(chunk)) {
        return true;
    }
    uint64_t smaller = peek_word(chunk + LINK_SMALLER);
    uint64_t larger = peek_word(chunk + LINK_LARGER);
    uint64_t next = peek_word(chunk + LINK_FORWARD);
    return arena_holds(arena, smaller, LARGE_HEADER_BYTES) &&
           arena_holds(arena, larger, LARGE_HEADER_BYTES) &&
           (bins_is_bin(arena, next) || arena_holds(arena, next, LARGE_HEADER_BYTES)) &&
           peek_word(smaller + LINK_LARGER) == chunk && peek_word(larger + LINK_SMALLER) == chunk;
}

static void link_sizes(uint64_t larger, uint64_t smaller)
{
    store(larger + LINK_SMALLER, smaller);
    store(smaller + LINK_LARGER, larger);
}

static void link_chunks(uint64_t first, uint64_t second)
{
    store(first + LINK_FORWARD, second);
    store(second + LINK_BACKWARD, first);
}

static void unlink_chunk(const struct arena *arena, uint64_t chunk)
{
    uint64_t next = peek_word(chunk + LINK_FORWARD);
    link_chunks(peek_word(chunk + LINK_BACKWARD), next);
    if (!leads_its_size(chunk)) {
        return;
    }
    uint64_t smaller = peek_word(chunk + LINK_SMALLER);
    uint64_t larger = peek_word(chunk + LINK_LARGER);
    if (bins_is_bin(arena, next) || peek_word(next + LINK_SMALLER) != 0) {
        link_sizes(larger, smaller);
    } else if (smaller == chunk) {
        link_sizes(next, next);
    } else {
        link_sizes(larger, next);
        link_sizes(next, smaller);
    }
}

static void put_unsorted(const struct arena *arena, struct range merged)
{
    uint64_t bin = bins_address(arena, BINS_UNSORTED);
    uint64_t size = merged.end - merged.start;
    store(merged.start + 8, size | CHUNK_PREVIOUS_IN_USE);
    store(merged.end, size);
    store(merged.end + 8, chunk_head(merged.end) & ~(uint64_t)CHUNK_PREVIOUS_IN_USE);
    if (size >= LARGE_BYTES) {
        store(merged.start + LINK_SMALLER, 0);
        store(merged.start + LINK_LARGER, 0);
    }
    link_chunks(merged.start, peek_word(bin + LINK_FORWARD));
    link_chunks(bin, merged.start);
}

/* The free chunks on either side of a fast one; 0 where there is none. */
struct neighbours {
    uint64_t before;
    uint64_t after;
};

static bool find_neighbours(const struct arena *arena, uint64_t chunk, struct neighbours *found,
                            struct error *err)
{
    uint64_t next = chunk + chunk_size(chunk);
    bool follows_free = (chunk_head(chunk) & CHUNK_PREVIOUS_IN_USE) == 0;
    bool precedes_free =
        next != arena->top && (chunk_head(next + chunk_size(next)) & CHUNK_PREVIOUS_IN_USE) == 0;
    *found =
        (struct neighbours){follows_free ? chunk - peek_word(chunk) : 0, precedes_free ? next : 0};
    uint64_t bin = bins_address(arena, BINS_UNSORTED);
    return ((!follows_free || can_unlink(arena, found->before)) &&
            (!precedes_free || can_unlink(arena, next)) && bins_is_linked(arena, bin)) ||
           arena_damaged(arena, chunk + CHUNK_HEADER_BYTES,
                         "the links of a free block beside this one do not agree", err);
}

static void merge(struct arena *arena, uint64_t chunk, struct neighbours neighbours)
{
    struct range merged = {chunk, chunk + chunk_size(chunk)};
    if (neighbours.before != 0) {
        unlink_chunk(arena, neighbours.before);
        merged.start = neighbours.before;
    }
    if (neighbours.after != 0) {
        unlink_chunk(arena, neighbours.after);
        merged.end += chunk_size(neighbours.after);
    }
    if (merged.end != arena->top) {
        put_unsorted(arena, merged);
        return;
    }
    store(merged.start + 8,
          (merged.end + chunk_size(arena->top) - merged.start) | CHUNK_PREVIOUS_IN_USE);
    arena->top = merged.start;
    store(arena->address + arena->layout->top_offset, arena->top);
}

enum merge_status merge_fast_chunk(struct arena *arena, unsigned bin, struct error *err)
{
    uint64_t holder = bins_address(arena, bin);
    _Atomic uint64_t *head = peek_pointer(holder);
    uint64_t chunk = atomic_load(head);
    uint64_t next = 0;
    struct neighbours neighbours;
    if (chunk == 0) {
        return MERGE_EMPTY;
    }
    if (!bins_check_fast(arena, bin, holder, chunk, err) ||
        !find_neighbours(arena, chunk, &neighbours, err)) {
        return MERGE_FAILED;
    }
    bool is_certain = bins_follow_fast(arena, chunk, &next);
    if (next == chunk) {
        arena_damaged(arena, chunk + CHUNK_HEADER_BYTES, "this block was freed twice", err);
        return MERGE_FAILED;
    }
    if (next != 0 && !bins_check_fast(arena, bin, chunk + LINK_FORWARD, next, err)) {
        return MERGE_FAILED;
    }
    if (!is_certain) {
        return MERGE_EMPTY;
    }
    /* free() adds to a fast bin without the lock. Only the lock's holder takes from it. */
    if (atomic_compare_exchange_strong(head, &chunk, next)) {
        merge(arena, chunk, neighbours);
    }
    return MERGE_MORE;
}

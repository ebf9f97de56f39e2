#include "agent/allocators/glibc/glibc.h"

enum {
    FORWARD_OFFSET = 16,
    BACKWARD_OFFSET = 24
};

/* True if the chunk, and the header of the one after it, lie in the arena. */
static bool is_chunk(const struct arena *arena, uint64_t chunk)
{
    return arena_holds(arena, chunk, CHUNK_MIN_BYTES) && chunk_size(chunk) >= CHUNK_MIN_BYTES &&
           arena_holds(arena, chunk, chunk_size(chunk) + CHUNK_HEADER_BYTES);
}

/* A trim merges a fast chunk with its neighbours, and aborts the process if they look wrong. */
static bool has_sound_neighbours(const struct arena *arena, uint64_t chunk)
{
    uint64_t next = chunk + chunk_size(chunk);
    if ((chunk_head(next) & CHUNK_PREVIOUS_IN_USE) == 0 ||
        (next != arena->top && !arena_holds(arena, next, chunk_size(next) + CHUNK_HEADER_BYTES))) {
        return false;
    }
    uint64_t previous = chunk - peek_word(chunk);
    return (chunk_head(chunk) & CHUNK_PREVIOUS_IN_USE) != 0 ||
           (is_chunk(arena, previous) && previous + chunk_size(previous) == chunk);
}

static uint64_t next_fast(const struct arena *arena, uint64_t chunk)
{
    /* Whether links are protected does not follow from the version. The protected reading goes
     * first: in a heap at a low address, protection changes few bits. */
    uint64_t revealed = chunk_reveal(chunk + FORWARD_OFFSET);
    uint64_t plain = peek_word(chunk + FORWARD_OFFSET);
    bool fits = revealed == 0 || (plain != 0 && arena_holds(arena, revealed, CHUNK_MIN_BYTES) &&
                                  chunk_size(revealed) == chunk_size(chunk));
    return fits ? revealed : plain;
}

static bool walk_fast_bins(const struct arena *arena, free_chunk_visitor *visit, void *context,
                           struct error *err)
{
    uint64_t bins = arena->address + arena->layout->top_offset - ARENA_FAST_BINS * sizeof(uint64_t);
    uint64_t total = 0;
    for (uint64_t i = 0; arena->layout->has_fast_bins && i < ARENA_FAST_BINS; i++) {
        uint64_t size = CHUNK_MIN_BYTES + i * CHUNK_HEADER_BYTES;
        uint64_t holder = bins + i * 8;
        for (uint64_t chunk = peek_word(holder); chunk != 0; chunk = next_fast(arena, chunk)) {
            total += size;
            if (!is_chunk(arena, chunk) || chunk_size(chunk) != size ||
                total > arena->system_bytes) {
                return arena_damaged(arena, holder, "the link of a freed block leads nowhere", err);
            }
            if (!has_sound_neighbours(arena, chunk)) {
                return arena_damaged(arena, chunk + CHUNK_HEADER_BYTES,
                                     "a neighbour of this freed block has a wrong size", err);
            }
            visit(context, chunk, size, true);
            holder = chunk + FORWARD_OFFSET;
        }
    }
    return true;
}

static bool walk_bin(const struct arena *arena, uint64_t bin, free_chunk_visitor *visit,
                     void *context, struct error *err)
{
    /* The backward links rule out a cycle that misses the bin. */
    uint64_t previous = bin;
    for (uint64_t chunk = peek_word(bin + FORWARD_OFFSET); chunk != bin;
         chunk = peek_word(chunk + FORWARD_OFFSET)) {
        if (!arena_holds(arena, chunk, CHUNK_MIN_BYTES)) {
            return arena_damaged(arena, previous + FORWARD_OFFSET,
                                 "the link of a freed block leads nowhere", err);
        }
        if (peek_word(chunk + BACKWARD_OFFSET) != previous) {
            return arena_damaged(arena, chunk + BACKWARD_OFFSET,
                                 "the links of a freed block do not agree", err);
        }
        if (!is_chunk(arena, chunk) || peek_word(chunk + chunk_size(chunk)) != chunk_size(chunk)) {
            return arena_damaged(arena, chunk + 8, "a freed block has a wrong size", err);
        }
        visit(context, chunk, chunk_size(chunk), false);
        previous = chunk;
    }
    return true;
}

bool bins_each(const struct arena *arena, free_chunk_visitor *visit, void *context,
               struct error *err)
{
    if (arena->top == 0) {
        return true;
    }
    if (!arena_holds(arena, arena->top, CHUNK_HEADER_BYTES) ||
        !arena_holds(arena, arena->top, chunk_size(arena->top))) {
        return arena_damaged(arena, arena->top + 8,
                             "the free space after the last block has a wrong size", err);
    }
    /* A bin is addressed as if it were a chunk, so that its links have a chunk's offsets. */
    uint64_t first_bin = arena->address + arena->layout->top_offset;
    for (uint64_t i = 0; i < ARENA_BINS; i++) {
        if (!walk_bin(arena, first_bin + i * 16, visit, context, err)) {
            return false;
        }
    }
    return walk_fast_bins(arena, visit, context, err);
}

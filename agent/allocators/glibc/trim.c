/* Releases what malloc_trim(0) would, holding an arena's lock only for a slice at a time: it merges
 * the fast chunks, discards the whole pages of every free chunk, and lowers the program break.
 *
 * A page is discarded only under the lock, and only as a part of a chunk that was reached from its
 * bin, or found to be unchanged, since the lock was taken. bins.c says why that suffices.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "agent/allocators/glibc/live.h"
#include "common/allocators/glibc/bins.h"
#include "common/os/system.h"

/* Aligned, so that no huge page is split that could go as a whole. */
#define PIECE_BYTES (2 * MIB)

enum {
    MAX_PASSES = 3,
    STEPS_PER_CLOCK_READ = 8
};

enum phase {
    PHASE_MERGE,
    PHASE_DISCARD,
    PHASE_BREAK,
    PHASE_DONE
};

struct trimmer {
    struct arena arena;
    const struct maps *smaps; /* empty unless the process has locked or hugetlb pages */
    enum phase phase;
    unsigned fast_bin;
    /* A host that keeps freeing must not keep us here. */
    uint64_t merges_left;
    uint64_t break_bytes_left;
    unsigned passes;
    bool has_missed;
    struct bin_reader reader;
    struct free_chunk chunk;
    struct range rest; /* of `chunk`, the pages that are still to go */
};

static bool merge_step(struct trimmer *trimmer, struct error *err)
{
    if (!trimmer->arena.layout->has_fast_bins || trimmer->fast_bin == ARENA_FAST_BINS ||
        trimmer->merges_left-- == 0) {
        trimmer->phase = PHASE_DISCARD;
        return true;
    }
    enum merge_status status = merge_fast_chunk(&trimmer->arena, trimmer->fast_bin, err);
    trimmer->fast_bin += status == MERGE_EMPTY ? 1 : 0;
    return status != MERGE_FAILED;
}

static struct range discardable_pages(const struct free_chunk *chunk)
{
    return chunk_whole_pages((struct range){chunk->address, chunk->address + chunk->size});
}

/* From the end, since the host takes its blocks from the start. A locked page would end madvise()
 * early, and some kernels round a range up to a whole hugetlb page, live blocks and all. */
static void discard_piece(struct trimmer *trimmer)
{
    struct range *rest = &trimmer->rest;
    uint64_t start = max_u64(rest->start, align_down(rest->end - 1, PIECE_BYTES));
    const struct mapping *mapping = maps_find(trimmer->smaps, rest->end - 1);
    start = mapping != NULL ? max_u64(start, mapping->start) : start;
    if (trimmer->smaps->list.count == 0 ||
        (mapping != NULL && !mapping->is_locked && !mapping->is_hugetlb)) {
        madvise(peek_pointer(start), rest->end - start, MADV_DONTNEED);
    }
    rest->end = start;
}

static void start_pass(struct trimmer *trimmer)
{
    trimmer->reader = (struct bin_reader){.least_bytes = system_page_size()};
    trimmer->has_missed = false;
    trimmer->passes++;
}

static bool discard_step(struct trimmer *trimmer, struct error *err)
{
    enum bin_status status = bins_next(&trimmer->reader, &trimmer->arena, &trimmer->chunk, err);
    if (status == BIN_CHUNK) {
        trimmer->rest = discardable_pages(&trimmer->chunk);
    } else if (trimmer->has_missed && trimmer->passes < MAX_PASSES) {
        start_pass(trimmer);
    } else {
        trimmer->phase = trimmer->arena.number == 0 ? PHASE_BREAK : PHASE_DONE;
        trimmer->break_bytes_left = chunk_size(trimmer->arena.top);
    }
    return status != BIN_FAILED;
}

/* As systrim() in glibc's malloc/malloc.c, it leaves a top chunk of the minimum size. */
static void lower_break(struct trimmer *trimmer)
{
    struct arena *arena = &trimmer->arena;
    uint64_t size = chunk_size(arena->top);
    uint64_t end = arena->top + size;
    uint64_t spare = size > CHUNK_MIN_BYTES ? size - CHUNK_MIN_BYTES - 1 : 0;
    uint64_t piece = align_down(min_u64(min_u64(spare, trimmer->break_bytes_left), PIECE_BYTES),
                                system_page_size());
    /* When the kernel refuses to lower the break, sbrk() reports no error. */
    if (piece == 0 || (uintptr_t)sbrk(0) != end || (intptr_t)sbrk(-(intptr_t)piece) == -1 ||
        (uintptr_t)sbrk(0) == end) {
        trimmer->phase = PHASE_DONE;
        return;
    }
    trimmer->break_bytes_left -= piece;
    *(uint64_t *)peek_pointer(arena->top + 8) = (size - piece) | CHUNK_PREVIOUS_IN_USE;
    *(uint64_t *)peek_pointer(arena->address + arena->layout->system_offset) -= piece;
}

/* The host may have taken a block from the chunk, or freed one beside it. */
static void resume(struct trimmer *trimmer)
{
    struct range *rest = &trimmer->rest;
    bins_resume(&trimmer->reader, &trimmer->arena);
    if (rest->start >= rest->end || bins_still_hold(&trimmer->arena, &trimmer->chunk)) {
        return;
    }
    if (bins_find_remainder(&trimmer->arena, *rest, &trimmer->chunk)) {
        struct range pages = discardable_pages(&trimmer->chunk);
        trimmer->has_missed = trimmer->has_missed || pages.end < rest->end;
        *rest = (struct range){pages.start, min_u64(pages.end, rest->end)};
    } else {
        trimmer->has_missed = true;
        *rest = (struct range){0};
    }
}

static bool trim_slice(struct trimmer *trimmer, uint64_t deadline_ns, struct error *err)
{
    if (trimmer->arena.top == 0) {
        trimmer->phase = PHASE_DONE;
    } else if (trimmer->passes == 0) {
        trimmer->merges_left = trimmer->arena.system_bytes / CHUNK_MIN_BYTES + ARENA_FAST_BINS;
        start_pass(trimmer);
    } else {
        resume(trimmer);
    }
    bool ok = true;
    for (unsigned steps = 1; ok && trimmer->phase != PHASE_DONE; steps++) {
        bool was_slow = trimmer->rest.start < trimmer->rest.end || trimmer->phase == PHASE_BREAK;
        if (trimmer->rest.start < trimmer->rest.end) {
            discard_piece(trimmer);
        } else if (trimmer->phase == PHASE_BREAK) {
            lower_break(trimmer);
        } else if (trimmer->phase == PHASE_MERGE) {
            ok = merge_step(trimmer, err);
        } else {
            ok = discard_step(trimmer, err);
        }
        if ((was_slow || steps % STEPS_PER_CLOCK_READ == 0) && clock_now_ns() >= deadline_ns) {
            break;
        }
    }
    return ok;
}

static bool trim_arena(struct trimmer *trimmer, struct error *err)
{
    bool ok = true;
    while (ok && trimmer->phase != PHASE_DONE) {
        uint64_t deadline_ns = 0;
        if (!arena_begin_slice(&trimmer->arena, &deadline_ns, err)) {
            return false;
        }
        ok = bins_check_top(&trimmer->arena, err) && trim_slice(trimmer, deadline_ns, err);
        arena_end_slice(&trimmer->arena, trimmer->phase != PHASE_DONE);
    }
    return ok;
}

bool glibc_trim_in_slices(const struct glibc_layout *layout, struct error *err)
{
    arena_list arenas = {0};
    struct maps smaps = {0};
    bool has_swap = false;
    bool ok = arena_list_all(layout, &arenas, err) && glibc_read_flags(&smaps, &has_swap, err);
    for (size_t i = 0; ok && i < arenas.count; i++) {
        struct trimmer trimmer = {
            .arena = {.layout = layout, .address = arenas.items[i], .number = i}, .smaps = &smaps};
        ok = trim_arena(&trimmer, err);
        ARRAY_FREE(&trimmer.arena.heaps);
    }
    maps_free(&smaps);
    ARRAY_FREE(&arenas);
    return ok;
}

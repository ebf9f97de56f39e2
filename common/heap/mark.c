/* Finds what the roots reach, then picks the leaders among the rest, in bounded memory. */
#include <string.h>

#include "common/heap/heap.h"
#include "common/heap/progress.h"

enum {
    STACK_RANGES = 1 << 15,
    /* So many ranges wait after they were prefetched, so that cache misses overlap. */
    WINDOW = 16,
    STEP_BYTES = 512,
    CELLS_FOR_A_SWEEP = 64,
    PROGRESS_BLOCKS = 1 << 16,
};

struct marker {
    struct heap *heap;
    uint64_t *seen; /* NULL while the live are marked */
    struct range *stack;
    size_t depth;
    /* Blocks that are marked but found no room on the stack: a bit for each granule. */
    uint64_t *postponed;
    uint64_t postponed_count;
    size_t postponed_cell;
    /* The last few, plus one, whose words of `postponed` are still on their way into the cache. */
    uint64_t arriving[WINDOW];
    uint64_t marked;
    bool follows_links;
};

static inline bool take(struct marker *marker, struct block_ref block)
{
    struct index_cell *cell = &marker->heap->index.cells.items[block.bit / CELL_GRANULES];
    uint64_t mask = index_mask(block.bit);
    if ((cell->live & mask) != 0 ||
        (marker->seen != NULL && (marker->seen[block.bit / CELL_GRANULES] & mask) != 0)) {
        return false;
    }
    if (marker->seen != NULL) {
        marker->seen[block.bit / CELL_GRANULES] |= mask;
    } else {
        cell->live |= mask;
    }
    if (++marker->marked % PROGRESS_BLOCKS == 0) {
        progress_report(5, 40, marker->marked, marker->heap->index.blocks);
    }
    return true;
}

static inline void push_on_stack(struct marker *marker, struct block_ref block)
{
    marker->stack[marker->depth++] =
        (struct range){block.address, block.address + index_size(&marker->heap->index, block)};
}

static inline void swap_arriving(struct marker *marker, size_t slot, uint64_t bit_plus_one)
{
    uint64_t bit = marker->arriving[slot] - 1;
    if (marker->arriving[slot] != 0) {
        marker->postponed[bit / CELL_GRANULES] |= index_mask(bit);
    }
    marker->arriving[slot] = bit_plus_one;
}

/* Once many blocks wait, new ones join them: they are then read by ascending address, which
 * misses the TLB far less often than following scattered pointers does. */
static inline void push_block(struct marker *marker, struct block_ref block)
{
    if (marker->depth < STACK_RANGES &&
        marker->postponed_count <= marker->heap->index.cells.count / CELLS_FOR_A_SWEEP) {
        push_on_stack(marker, block);
    } else {
        __builtin_prefetch(&marker->postponed[block.bit / CELL_GRANULES], 1);
        swap_arriving(marker, marker->postponed_count++ % WINDOW, block.bit + 1);
    }
}

/* Pops at most a step's worth; the rest stays where it was. */
static inline struct range pop_step(struct marker *marker)
{
    struct range *top = &marker->stack[marker->depth - 1];
    if (top->end - top->start > HEAP_DENSE_BYTES && top->start % 4096 == 0) {
        struct range rest = *top;
        struct range page;
        top->start = pages_next_run(&marker->heap->pages, &rest, 1, &page) ? page.start : top->end;
    }
    struct range step = {top->start, top->end - top->start <= STEP_BYTES
                                         ? top->end
                                         : align_down(top->start + STEP_BYTES, STEP_BYTES)};
    top->start = step.end;
    marker->depth -= top->start == top->end ? 1 : 0;
    return step;
}

/* See heap_is_stale_link(). Until all else is marked, such a target is only noted. */
static bool take_by_link(struct marker *marker, struct block_ref block, uint64_t source)
{
    struct block_ref holder;
    struct block_index *index = &marker->heap->index;
    if (marker->seen != NULL || heap_is_live(marker->heap, block) ||
        !index_find(index, source, &holder) || !links_looks_stale(index, holder, source)) {
        return take(marker, block);
    }
    marker->heap->held_by_links[block.bit / CELL_GRANULES] |= index_mask(block.bit);
    return marker->follows_links && take(marker, block);
}

static inline void follow_word(struct marker *marker, uint64_t at)
{
    struct block_index *index = &marker->heap->index;
    uint64_t word = peek_to_mark(at);
    const struct index_region *region = index_region_of(index, word);
    if (region == NULL) {
        return;
    }
    struct block_ref block = {0};
    bool found = index_find_in(index, region, word, &block);
    bool is_exact = found && block.address == word;
    if (!is_exact) {
        marker->heap->inexact[heap_span_of(at) / 64] |= index_mask(heap_span_of(at));
    }
    if (found &&
        (!is_exact && index_is_next_header(index, block, word) ? take_by_link(marker, block, at)
                                                               : take(marker, block))) {
        push_block(marker, block);
    }
}

static void drain_stack(struct marker *marker)
{
    struct block_index *index = &marker->heap->index;
    struct range window[WINDOW];
    size_t taken = 0;
    for (size_t done = 0; marker->depth > 0 || done < taken; done++) {
        for (; marker->depth > 0 && taken - done < WINDOW; taken++) {
            window[taken % WINDOW] = pop_step(marker);
            peek_prefetch_to_mark(window[taken % WINDOW].start);
            peek_prefetch_to_mark(window[taken % WINDOW].start + 64);
            peek_prefetch_to_mark(window[taken % WINDOW].end - 1);
        }
        if (done + WINDOW / 2 < taken) {
            index_prefetch(index, window[(done + WINDOW / 2) % WINDOW]);
        }
        struct range step = window[done % WINDOW];
        for (uint64_t at = step.start; at < step.end; at += HEAP_WORD_BYTES) {
            follow_word(marker, at);
        }
    }
}

static void drain(struct marker *marker)
{
    struct block_index *index = &marker->heap->index;
    drain_stack(marker);
    while (marker->postponed_count > 0) {
        for (size_t slot = 0; slot < WINDOW; slot++) {
            swap_arriving(marker, slot, 0);
        }
        while (marker->postponed_count > 0 && marker->depth < STACK_RANGES / 2) {
            uint64_t *word = &marker->postponed[marker->postponed_cell];
            if (*word == 0) {
                marker->postponed_cell = (marker->postponed_cell + 1) % index->cells.count;
                continue;
            }
            push_on_stack(marker, index_block_at(index, marker->postponed_cell * CELL_GRANULES +
                                                            (uint64_t)__builtin_ctzll(*word)));
            *word &= *word - 1;
            marker->postponed_count--;
        }
        drain_stack(marker);
    }
}

static bool flood_from(struct marker *marker, struct block_ref block)
{
    if (!take(marker, block)) {
        return false;
    }
    push_block(marker, block);
    drain(marker);
    return true;
}

/* They are all marked first, so that no pointer leads to a reading of their other words. */
static void mark_partial_blocks(struct marker *marker)
{
    const partial_list *partial = &marker->heap->partial;
    for (size_t i = 0; i < partial->count; i++) {
        struct block_ref block;
        if (index_find(&marker->heap->index, partial->items[i].address, &block)) {
            take(marker, block);
        }
    }
    for (size_t i = 0; i < partial->count; i++) {
        marker->stack[marker->depth++] = partial->items[i].words;
        drain(marker);
    }
}

/* What the allocator may be handling is a root only where nothing else leads. Stale pointers in one
 * thread's cache would otherwise make most of the heap look shared. */
static bool add_held_root(struct marker *marker)
{
    struct block_index *index = &marker->heap->index;
    size_t count = 0;
    for (size_t i = 0; i < index->held.count; i++) {
        struct block_ref block;
        if (index_find(index, index->held.items[i], &block) && flood_from(marker, block)) {
            index->held.items[count++] = block.address;
        }
    }
    struct root_range root = {peek_expose(index->held.items, count * sizeof(uint64_t)),
                              ROOT_MAPPING, NULL, marker->heap->coverage.listed.allocator};
    return count == 0 || ARRAY_PUSH(&marker->heap->roots, root);
}

static void follow_links(struct marker *marker)
{
    struct block_index *index = &marker->heap->index;
    uint64_t *noted = marker->heap->held_by_links;
    for (size_t cell = 0; cell < index->cells.count; cell++) {
        if (noted[cell] != 0) {
            noted[cell] &= ~index->cells.items[cell].live;
        }
    }
    marker->follows_links = true;
    for (size_t cell = 0; cell < index->cells.count; cell++) {
        for (uint64_t left = noted[cell]; left != 0; left &= left - 1) {
            flood_from(marker, index_block_at(index, cell * CELL_GRANULES +
                                                         (uint64_t)__builtin_ctzll(left)));
        }
    }
}

/* A lost block that no earlier one reaches is a candidate. Only a later candidate can reach it,
 * so a second pass from the last leaves one leader for each part that nothing else reaches. */
static void choose_leaders(struct marker *marker)
{
    struct heap *heap = marker->heap;
    struct block_index *index = &heap->index;
    for (size_t cell = 0; cell < index->cells.count; cell++) {
        for (uint64_t lost = index->cells.items[cell].starts & ~index->cells.items[cell].live;
             lost != 0; lost &= lost - 1) {
            uint64_t bit = cell * CELL_GRANULES + (uint64_t)__builtin_ctzll(lost);
            if ((marker->seen[cell] & index_mask(bit)) == 0 &&
                flood_from(marker, index_block_at(index, bit))) {
                heap->leaders[cell] |= index_mask(bit);
            }
        }
    }
    for (size_t cell = 0; cell < index->cells.count; cell++) {
        if (marker->seen[cell] != 0) {
            marker->seen[cell] = 0; /* a store to every cell would make all pages resident */
        }
    }
    for (size_t cell = index->cells.count; cell-- > 0;) {
        for (uint64_t left = heap->leaders[cell]; left != 0;) {
            uint64_t bit = cell * CELL_GRANULES + 63 - (uint64_t)__builtin_clzll(left);
            left &= ~index_mask(bit);
            if (!flood_from(marker, index_block_at(index, bit))) {
                heap->leaders[cell] &= ~index_mask(bit);
            }
        }
    }
}

bool heap_mark(struct heap *heap, struct error *err)
{
    size_t bitmap_bytes = (heap->index.cells.count + 1) * sizeof(uint64_t);
    struct marker marker = {.heap = heap,
                            .stack = memory_alloc(STACK_RANGES * sizeof(struct range)),
                            .postponed = memory_alloc(bitmap_bytes)};
    uint64_t *seen = memory_alloc(bitmap_bytes);
    heap->leaders = memory_alloc(bitmap_bytes);
    heap->held_by_links = memory_alloc(bitmap_bytes);
    heap->inexact = memory_alloc(HEAP_SPANS / 8);
    bool ok = marker.stack != NULL && marker.postponed != NULL && seen != NULL &&
              heap->leaders != NULL && heap->held_by_links != NULL && heap->inexact != NULL;
    if (ok) {
        peek_expect_marking(&heap->index);
        mark_partial_blocks(&marker);
    }
    for (size_t i = 0; ok && i < heap->roots.count; i++) {
        struct range rest = heap->roots.items[i].range;
        struct range part;
        while (heap_next_root_part(heap, &rest, &part)) {
            marker.stack[marker.depth++] = part;
            drain(&marker);
        }
    }
    ok = ok && add_held_root(&marker);
    if (ok) {
        follow_links(&marker);
    }
    if (ok && marker.marked < heap->index.blocks) {
        marker.seen = seen;
        choose_leaders(&marker);
    }
    memory_free(marker.stack);
    memory_free(marker.postponed);
    memory_free(seen);
    return ok || error_no_memory(err);
}

/* Finds what the roots reach, then picks the leaders among the rest, in bounded memory.
 *
 * A block that is marked waits to be read in one of three ways. While few wait, they are on a
 * stack. When that is full, they are bits of `postponed`, and are read by ascending address. When
 * very many live ones wait, as in a heap of scattered pointers, sweep.c takes over.
 */
#include "common/heap/marker.h"

enum {
    STACK_RANGES = 1 << 15,
    /* New blocks are postponed once more than one waits for so many cells. */
    CELLS_TO_POSTPONE = 64,
};

static inline void push_on_stack(struct marker *marker, struct block_ref block)
{
    const struct heap *heap = marker->heap;
    uint64_t size = index_size(&heap->index, block);
    if (heap->layouts == NULL) {
        marker->stack[marker->depth++] = (struct range){block.address, block.address + size};
        return;
    }
    struct layout_cursor words =
        layouts_begin(layouts_of(heap->layouts, block), block.address, size);
    if (words.tail.start < words.tail.end) {
        marker->stack[marker->depth++] =
            (struct range){words.tail.start, words.tail.end + words.period};
    }
    for (struct range run; words.words != 0 && layouts_next(&words, &run);) {
        marker->stack[marker->depth++] = run;
    }
}

/* A tail with hashes has its period in the low bits of its end. Puts its next runs on top. */
static void unfold_tail(struct marker *marker)
{
    struct range *top = &marker->stack[marker->depth - 1];
    uint64_t period = top->end % HEAP_WORD_BYTES;
    struct range rest = {top->start, top->end - period};
    struct range run;
    for (int i = 0; i < MARKER_WINDOW && layouts_next_in_tail(&rest, period, &run); i++) {
        marker->stack[marker->depth++] = run;
    }
    *top = rest.start < rest.end ? (struct range){rest.start, top->end}
                                 : marker->stack[--marker->depth];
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
        marker->postponed_count <= marker->heap->index.cells.count / CELLS_TO_POSTPONE) {
        push_on_stack(marker, block);
    } else {
        __builtin_prefetch(&marker->postponed[block.bit / CELL_GRANULES], 1);
        swap_arriving(marker, marker->postponed_count++ % MARKER_WINDOW, block.bit + 1);
    }
}

/* See heap_is_stale_link(). Until all else is marked, such a target is only noted. */
bool marker_take_by_link(struct marker *marker, struct block_ref block, uint64_t source)
{
    struct block_ref holder;
    struct block_index *index = &marker->heap->index;
    if (marker->seen != NULL || heap_is_live(marker->heap, block) ||
        !index_find(index, source, &holder) || !links_looks_stale(index, holder, source)) {
        return marker_take(marker, block);
    }
    marker->heap->held_by_links[block.bit / CELL_GRANULES] |= index_mask(block.bit);
    return marker->follows_links && marker_take(marker, block);
}

static void drain_stack(struct marker *marker)
{
    struct block_index *index = &marker->heap->index;
    struct range window[MARKER_WINDOW];
    size_t taken = 0;
    for (size_t done = 0; marker->depth > 0 || done < taken; done++) {
        for (; marker->depth > 0 && taken - done < MARKER_WINDOW; taken++) {
            if (marker->heap->layouts != NULL &&
                marker->stack[marker->depth - 1].end % HEAP_WORD_BYTES != 0) {
                unfold_tail(marker);
            }
            window[taken % MARKER_WINDOW] = marker_pop_step(marker);
            peek_prefetch_to_mark(window[taken % MARKER_WINDOW].start);
            peek_prefetch_to_mark(window[taken % MARKER_WINDOW].start + 64);
            peek_prefetch_to_mark(window[taken % MARKER_WINDOW].end - 1);
        }
        if (done + MARKER_WINDOW / 2 < taken) {
            index_prefetch(index, window[(done + MARKER_WINDOW / 2) % MARKER_WINDOW]);
        }
        struct range step = window[done % MARKER_WINDOW];
        for (uint64_t at = step.start; at < step.end; at += HEAP_WORD_BYTES) {
            struct block_ref block;
            if (marker_take_target(marker, at, &block)) {
                push_block(marker, block);
            }
        }
    }
}

static void drain(struct marker *marker)
{
    struct block_index *index = &marker->heap->index;
    drain_stack(marker);
    while (marker->postponed_count > 0) {
        for (size_t slot = 0; slot < MARKER_WINDOW; slot++) {
            swap_arriving(marker, slot, 0);
        }
        if (marker->seen == NULL && !marker->follows_links && marker->heap->layouts == NULL) {
            sweep_while_many_wait(marker);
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

bool marker_flood(struct marker *marker, struct block_ref block)
{
    if (!marker_take(marker, block)) {
        return false;
    }
    push_block(marker, block);
    drain(marker);
    return true;
}

/* Only some words of these blocks count. All are marked first, or a pointer to one would have it
 * read whole. */
static void mark_partial_blocks(struct marker *marker)
{
    const partial_list *partial = &marker->heap->partial;
    for (size_t i = 0; i < partial->count; i++) {
        struct block_ref block;
        if (index_find(&marker->heap->index, partial->items[i].address, &block)) {
            marker_take(marker, block);
        }
    }
    for (size_t i = 0; i < partial->count; i++) {
        marker->stack[marker->depth++] = partial->items[i].words;
        drain(marker);
    }
}

static void mark_variables(struct marker *marker)
{
    struct heap *heap = marker->heap;
    for (size_t i = 0; i < heap->roots.count; i++) {
        if (roots_is_variable(&heap->roots.items[i])) {
            marker->stack[marker->depth++] = heap->roots.items[i].range;
            drain(marker);
        }
    }
    for (size_t cell = 0; cell < heap->index.cells.count; cell++) {
        if (heap->index.cells.items[cell].live != 0) {
            heap->layouts->cells[cell].named = heap->index.cells.items[cell].live;
        }
    }
}

static void mark_roots(struct marker *marker, bool of_threads)
{
    struct heap *heap = marker->heap;
    for (size_t i = 0; i < heap->roots.count; i++) {
        if (heap_is_of_thread(heap->roots.items[i].kind) != of_threads) {
            continue;
        }
        struct range rest = heap->roots.items[i].range;
        struct range part;
        while (heap_next_root_part(heap, &rest, &part)) {
            marker->stack[marker->depth++] = part;
            drain(marker);
        }
    }
}

static bool note_live_targets(struct heap *heap, struct range rest)
{
    struct range stretch;
    while (heap_next_stretch(heap, &rest, &stretch)) {
        for (uint64_t at = stretch.start; at < stretch.end; at += HEAP_WORD_BYTES) {
            struct block_ref block;
            if (!index_find(&heap->index, peek_word(at), &block) || !heap_is_live(heap, block)) {
                continue;
            }
            uint64_t *is_borrowed = id_map_slot(&heap->borrowed, block.address);
            if (is_borrowed == NULL) {
                return false;
            }
            *is_borrowed = 1;
        }
    }
    return true;
}

/* Notes the blocks that threads point to and other roots already reach. Call it when all but the
 * threads' roots have been marked. */
static bool find_borrowed(const struct marker *marker)
{
    struct heap *heap = marker->heap;
    bool ok = true;
    for (size_t i = 0; i < heap->roots.count; i++) {
        struct range rest = heap->roots.items[i].range;
        struct range part;
        while (ok && heap_is_of_thread(heap->roots.items[i].kind) &&
               heap_next_root_part(heap, &rest, &part)) {
            ok = note_live_targets(heap, part);
            progress_report(5, 40, marker->marked, heap->index.blocks);
        }
    }
    return ok;
}

static bool add_listed_root(struct heap *heap, const uint64_t *addresses, size_t count,
                            const char *name)
{
    return count == 0 ||
           ARRAY_PUSH(&heap->roots,
                      (struct root_range){peek_expose(addresses, count * sizeof *addresses),
                                          ROOT_MAPPING, NULL, name});
}

/* Keeps only those of the addresses that lead to blocks which were not marked yet. */
static bool hold(struct marker *marker, uint64_t *addresses, size_t count, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct block_ref block;
        if (index_find(&marker->heap->index, addresses[i], &block) && marker_flood(marker, block)) {
            addresses[kept++] = block.address;
        }
    }
    return add_listed_root(marker->heap, addresses, kept, name);
}

/* What the allocator may be handling is a root only where nothing else leads. Stale pointers in one
 * thread's cache would otherwise make most of the heap look shared. */
static bool add_held_root(struct marker *marker)
{
    struct block_index *index = &marker->heap->index;
    const struct coverage *coverage = &marker->heap->coverage;
    struct layouts *layouts = marker->heap->layouts;
    size_t first = 0;
    for (size_t i = 0; i < coverage->listed_count; i++) {
        size_t end = coverage->listed[i].held_end;
        if (first < end && !hold(marker, &index->held.items[first], end - first,
                                 coverage->listed[i].name.allocator)) {
            return false;
        }
        first = end;
    }
    return layouts == NULL ||
           hold(marker, layouts->held.items, layouts->held.count, layouts->held_name);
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
            marker_flood(marker, index_block_at(index, cell * CELL_GRANULES +
                                                           (uint64_t)__builtin_ctzll(left)));
        }
    }
}

void marker_forget_seen(struct marker *marker)
{
    for (size_t cell = 0; cell < marker->heap->index.cells.count; cell++) {
        if (marker->seen[cell] != 0) {
            marker->seen[cell] = 0; /* a store to every cell would make all pages resident */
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
                marker_flood(marker, index_block_at(index, bit))) {
                heap->leaders[cell] |= index_mask(bit);
            }
        }
    }
    marker_forget_seen(marker);
    for (size_t cell = index->cells.count; cell-- > 0;) {
        for (uint64_t left = heap->leaders[cell]; left != 0;) {
            uint64_t bit = cell * CELL_GRANULES + 63 - (uint64_t)__builtin_clzll(left);
            left &= ~index_mask(bit);
            if (!marker_flood(marker, index_block_at(index, bit))) {
                heap->leaders[cell] &= ~index_mask(bit);
            }
        }
    }
}

bool heap_mark(struct heap *heap, struct error *err)
{
    size_t bitmap_bytes = (heap->index.cells.count + 1) * sizeof(uint64_t);
    struct marker marker = {.heap = heap,
                            .stack = memory_alloc((STACK_RANGES + LAYOUT_MAX_RUNS + MARKER_WINDOW) *
                                                  sizeof(struct range)),
                            .postponed = memory_alloc(bitmap_bytes),
                            .sweep = sweep_new()};
    uint64_t *seen = memory_alloc(bitmap_bytes);
    heap->leaders = memory_alloc(bitmap_bytes);
    heap->held_by_links = memory_alloc(bitmap_bytes);
    heap->inexact = memory_alloc(HEAP_SPANS / 8);
    bool ok = marker.stack != NULL && marker.postponed != NULL && marker.sweep != NULL &&
              seen != NULL && heap->leaders != NULL && heap->held_by_links != NULL &&
              heap->inexact != NULL;
    if (ok) {
        peek_expect_marking(&heap->index);
        mark_partial_blocks(&marker);
        if (heap->layouts != NULL) {
            mark_variables(&marker);
        }
        mark_roots(&marker, false);
        ok = find_borrowed(&marker);
        mark_roots(&marker, true);
    }
    ok = ok && add_held_root(&marker);
    if (ok) {
        follow_links(&marker);
    }
    struct layouts *layouts = heap->layouts;
    if (ok && layouts != NULL && marker.marked < heap->index.blocks) {
        ok = garbage_find(&marker, seen) &&
             add_listed_root(heap, layouts->garbage.items, layouts->garbage.count,
                             layouts->garbage_name);
    }
    if (ok && marker.marked < heap->index.blocks) {
        marker.seen = seen;
        choose_leaders(&marker);
    }
    memory_free(marker.stack);
    memory_free(marker.postponed);
    memory_free(marker.sweep);
    memory_free(seen);
    return ok || error_no_memory(err);
}

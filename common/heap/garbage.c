/* Tells garbage from leaks among the counted objects that no root reaches.
 *
 * A cycle that waits for the collector has no reference from outside, so each of its counts is
 * explained by a pointer in another lost block. An object whose count is higher has a reference
 * that was forgotten. No collector will free it or what it reaches, and that is a leak.
 */
#include "common/heap/marker.h"

/* Takes the next counted object that is not live. */
static bool next_lost(const struct heap *heap, struct index_cursor *cursor, struct block_ref *block)
{
    while (index_next(&heap->index, cursor, block)) {
        if (!heap_is_live(heap, *block) && layouts_of(heap->layouts, *block)->is_counted) {
            return true;
        }
    }
    return false;
}

static bool is_seen(const uint64_t *seen, struct block_ref block)
{
    return (seen[block.bit / CELL_GRANULES] & index_mask(block.bit)) != 0;
}

static void count_in(struct heap *heap, struct range rest, uint32_t *counts)
{
    for (struct range stretch; heap_next_stretch(heap, &rest, &stretch);) {
        for (uint64_t at = stretch.start; at < stretch.end; at += HEAP_WORD_BYTES) {
            struct block_ref target;
            uint64_t word = peek_to_mark(at);
            if (index_find(&heap->index, word, &target) && !heap_is_live(heap, target) &&
                word == target.address + layouts_of(heap->layouts, target)->header_bytes) {
                counts[layouts_number(heap->layouts, target)]++;
            }
        }
    }
}

/* An object may keep its references in memory of its own, so all that the lost ones reach counts.
 */
static void count_references(struct marker *marker, uint32_t *counts)
{
    struct heap *heap = marker->heap;
    struct block_ref block;
    for (struct index_cursor cursor = {0}; next_lost(heap, &cursor, &block);) {
        marker_flood(marker, block);
    }
    for (struct index_cursor cursor = {0}; index_next(&heap->index, &cursor, &block);) {
        if (!is_seen(marker->seen, block)) {
            continue;
        }
        struct layout_cursor words = layouts_begin(layouts_of(heap->layouts, block), block.address,
                                                   index_size(&heap->index, block));
        for (struct range run; layouts_next(&words, &run);) {
            count_in(heap, run, counts);
        }
    }
    marker_forget_seen(marker);
}

bool garbage_find(struct marker *marker, uint64_t *seen)
{
    struct heap *heap = marker->heap;
    struct layouts *layouts = heap->layouts;
    uint32_t *counts = memory_alloc((layouts->blocks + 1) * sizeof *counts);
    if (counts == NULL) {
        return false;
    }
    uint64_t marked = marker->marked;
    marker->seen = seen;
    count_references(marker, counts);
    struct block_ref block;
    for (struct index_cursor cursor = {0}; next_lost(heap, &cursor, &block);) {
        uint32_t count = peek_int(block.address + layouts_of(layouts, block)->header_bytes);
        if (count > counts[layouts_number(layouts, block)]) {
            marker_flood(marker, block);
        }
    }
    memory_free(counts);
    marker->marked = marked;
    marker->seen = NULL;
    bool ok = true;
    for (struct index_cursor cursor = {0}; ok && next_lost(heap, &cursor, &block);) {
        if (!is_seen(seen, block) && marker_flood(marker, block)) {
            ok = ARRAY_PUSH(&layouts->garbage, block.address);
        }
    }
    marker->seen = seen;
    marker_forget_seen(marker);
    marker->seen = NULL;
    return ok;
}

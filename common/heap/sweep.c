/* Marks a heap in which very many blocks wait to be read.
 *
 * Such a heap is bound by misses of the cache. A sweep goes through the whole index, and reads each
 * block that is marked but unread; meanwhile `postponed` tells which have been read. A pointer to a
 * block's start then costs one miss, on its target's cell, and no branch depends on what is found
 * there. The blocks pass three stages in batches, and each stage prefetches for the next.
 */
#include "common/heap/marker.h"

enum {
    /* Sweeps go on while more than one block waits for so many cells. */
    CELLS_FOR_A_SWEEP = 16,
    BATCH_BLOCKS = 32,
    SWEEP_STAGES = 3,
    PROGRESS_CELLS = 1 << 12,
};

/* A word that may be a pointer. */
struct candidate {
    uint64_t at;
    struct index_cell *cell; /* its target's, if it points to the start of a granule */
    uint64_t mask;
};

/* One batch of blocks is being filled, the other is on its way into the cache, and so are the cells
 * of the candidates from the batch before. */
struct sweep {
    struct range blocks[2][BATCH_BLOCKS];
    size_t block_counts[2];
    struct candidate candidates[BATCH_BLOCKS * MARKER_STEP_BYTES / HEAP_WORD_BYTES + 1];
    size_t candidate_count;
    unsigned filling;
};

static void mark_candidates(struct marker *marker, struct sweep *sweep)
{
    uint64_t taken = 0;
    for (size_t i = 0; i < sweep->candidate_count; i++) {
        const struct candidate *candidate = &sweep->candidates[i];
        struct index_cell *cell = candidate->cell;
        if (cell != NULL && (cell->starts & candidate->mask) != 0) {
            taken += (cell->live & candidate->mask) == 0 ? 1 : 0;
            cell->live |= candidate->mask;
            continue;
        }
        struct block_ref block;
        if (marker_take_target(marker, candidate->at, &block)) {
            marker->postponed_count++;
        }
    }
    marker->marked += taken;
    marker->postponed_count += taken;
}

static void gather_candidates(struct block_index *index, struct sweep *sweep, unsigned batch)
{
    struct range bounds = index->bounds;
    struct candidate *end = sweep->candidates;
    for (size_t i = 0; i < sweep->block_counts[batch]; i++) {
        struct range block = sweep->blocks[batch][i];
        for (uint64_t at = block.start; at < block.end; at += HEAP_WORD_BYTES) {
            end->at = at;
            end += peek_to_mark(at) - bounds.start < bounds.end - bounds.start ? 1 : 0;
        }
    }
    for (struct candidate *candidate = sweep->candidates; candidate < end; candidate++) {
        uint64_t word = peek_to_mark(candidate->at);
        const struct index_region *region = index_region_of(index, word);
        candidate->cell = NULL;
        if (region != NULL) {
            uint64_t offset = word - region->range.start;
            uint64_t granule = offset >> region->shift;
            struct index_cell *cell =
                &index->cells.items[region->first_cell + granule / CELL_GRANULES];
            __builtin_prefetch(cell, 1);
            __builtin_prefetch((char *)cell + offsetof(struct index_cell, carry) - 1, 1);
            candidate->cell = granule << region->shift == offset ? cell : NULL;
            candidate->mask = index_mask(granule);
        }
    }
    sweep->candidate_count = (size_t)(end - sweep->candidates);
    sweep->block_counts[batch] = 0;
}

static void advance(struct marker *marker, struct sweep *sweep)
{
    sweep->filling ^= 1;
    mark_candidates(marker, sweep);
    gather_candidates(&marker->heap->index, sweep, sweep->filling);
}

static inline void sweep_range(struct marker *marker, struct sweep *sweep, struct range words)
{
    peek_prefetch_to_mark(words.start);
    peek_prefetch_to_mark(words.start + (words.end - words.start) / 2);
    peek_prefetch_to_mark(words.end - 1);
    sweep->blocks[sweep->filling][sweep->block_counts[sweep->filling]++] = words;
    if (sweep->block_counts[sweep->filling] == BATCH_BLOCKS) {
        advance(marker, sweep);
    }
}

static void sweep_region(struct marker *marker, struct sweep *sweep,
                         const struct index_region *region)
{
    const struct block_index *index = &marker->heap->index;
    for (size_t cell = region->first_cell, end = index_end_cell(region); cell < end; cell++) {
        uint64_t waiting = index->cells.items[cell].live & ~marker->postponed[cell];
        if (cell % PROGRESS_CELLS == 0) {
            progress_report(5, 40, marker->marked, index->blocks);
        }
        if (waiting == 0) {
            continue;
        }
        marker->postponed[cell] |= waiting;
        for (; waiting != 0; waiting &= waiting - 1) {
            struct block_ref block =
                index_ref(region, cell * CELL_GRANULES + (uint64_t)__builtin_ctzll(waiting));
            struct range words = {block.address, block.address + index_size(index, block)};
            marker->postponed_count--;
            if (words.end - words.start <= MARKER_STEP_BYTES) {
                sweep_range(marker, sweep, words);
                continue;
            }
            for (marker->stack[marker->depth++] = words; marker->depth > 0;) {
                struct range step = marker_pop_step(marker);
                if (step.start < step.end) {
                    sweep_range(marker, sweep, step);
                }
            }
        }
    }
}

/* Turns `postponed` into the live blocks that have been read, and back. */
static void invert_postponed(struct marker *marker)
{
    const struct block_index *index = &marker->heap->index;
    for (size_t cell = 0; cell < index->cells.count; cell++) {
        if (index->cells.items[cell].live != 0) {
            marker->postponed[cell] ^= index->cells.items[cell].live;
        }
    }
}

static bool is_worth_a_sweep(const struct marker *marker)
{
    return marker->postponed_count > marker->heap->index.cells.count / CELLS_FOR_A_SWEEP;
}

struct sweep *sweep_new(void)
{
    return memory_alloc(sizeof(struct sweep));
}

void sweep_while_many_wait(struct marker *marker)
{
    const struct block_index *index = &marker->heap->index;
    if (!is_worth_a_sweep(marker)) {
        return;
    }
    invert_postponed(marker);
    while (is_worth_a_sweep(marker)) {
        for (size_t i = 0; i < index->regions.count; i++) {
            sweep_region(marker, marker->sweep, &index->regions.items[i]);
        }
        for (int stage = 0; stage < SWEEP_STAGES; stage++) {
            advance(marker, marker->sweep);
        }
    }
    invert_postponed(marker);
}

/* Which block, if any, an address points into. It costs under 3% of glibc's heap: a few bits for
 * each granule, where a block may start. It lives in a snapshot and is never freed.
 */
#pragma once

#include "common/allocators/allocator.h"
#include "common/heap/peek.h"

enum {
    CELL_GRANULES = 64,
    INDEX_WORD_SHIFT = 3, /* of a region whose granules are words */
    INDEX_LONE_SHIFT = 57 /* so large a granule holds any block, whose region then needs one cell */
};

/* Packed, and together, so that a lookup misses the cache once. */
struct __attribute__((packed, aligned(4))) index_cell {
    uint64_t starts;
    uint64_t ends;  /* the last granule of each block */
    uint64_t live;  /* of `starts`; set by heap_mark() */
    uint32_t carry; /* if a block covers granule 0 from before: how far before it starts */
};

struct index_region {
    struct range range; /* from granule 0 */
    size_t first_cell;
    unsigned shift;
    uint64_t last_granule_bytes; /* how much of its last granule a block has */
};

struct cell_owner {
    uint64_t first_cell;
    const struct index_region *region;
};

enum part_kind {
    PART_OWNED,
    PART_LONE, /* owned too, and by one block */
    PART_RECLAIMABLE,
    PART_KEPT,
    PART_KINDS
};

struct index_part {
    struct range range;
    enum part_kind kind;
};

struct index_traits {
    size_t parts_end; /* of the walk that told them */
    struct heap_traits told;
};

struct block_index {
    ARRAY(struct index_region) regions;
    ARRAY(struct index_cell) cells;
    ARRAY(struct cell_owner) by_cell;
    ARRAY(struct range) owned; /* all that is the allocator's */
    ARRAY(uint64_t) held;      /* addresses that the allocator keeps alive */
    /* In the order of the walks, for telling the heaps' pages apart. */
    ARRAY(struct index_part) parts;
    ARRAY(struct index_traits) traits;
    struct range bounds;
    const struct index_region *recent;
    uint64_t blocks;
    uint64_t bytes;
    bool sorted;
    bool failed;
};

struct block_ref {
    uint64_t address;
    uint64_t bit; /* of its first granule, counted through all cells */
    const struct index_region *region;
};

struct heap_visitor index_visitor(struct block_index *index);
/* After the walks, before the first lookup. */
bool index_seal(struct block_index *index, struct error *err);

struct index_savepoint {
    size_t regions;
    size_t cells;
    size_t owned;
    size_t held;
    size_t parts;
    size_t traits;
    uint64_t blocks;
    uint64_t bytes;
};

/* With these two, a walk that has failed is taken back. The index must not be sealed in between. */
struct index_savepoint index_save(const struct block_index *index);
void index_roll_back(struct block_index *index, struct index_savepoint saved);
/* Whether two regions share an address, which no lookup could bear. */
bool index_has_overlap(struct block_index *index);

const struct index_region *index_find_region(struct block_index *index, uint64_t address);
/* The block whose first granule is `bit`. */
struct block_ref index_block_at(struct block_index *index, uint64_t bit);

static inline uint64_t index_mask(uint64_t bit)
{
    return UINT64_C(1) << bit % CELL_GRANULES;
}

static inline struct block_ref index_ref(const struct index_region *region, uint64_t bit)
{
    return (struct block_ref){region->range.start +
                                  ((bit - region->first_cell * CELL_GRANULES) << region->shift),
                              bit, region};
}

/* NULL if the address is in none. This reads no cell, and so seldom misses the cache. */
static inline const struct index_region *index_region_of(struct block_index *index,
                                                         uint64_t address)
{
    if (!range_holds(index->bounds, address)) {
        return NULL;
    }
    return range_holds(index->recent->range, address) ? index->recent
                                                      : index_find_region(index, address);
}

static inline bool index_find_in(const struct block_index *index, const struct index_region *region,
                                 uint64_t address, struct block_ref *block)
{
    uint64_t offset = address - region->range.start;
    uint64_t bit = region->first_cell * CELL_GRANULES + (offset >> region->shift);
    const struct index_cell *cell = &index->cells.items[bit / CELL_GRANULES];
    uint64_t before = index_mask(bit) - 1;
    uint64_t starts = cell->starts & (before | index_mask(bit));
    uint64_t ends = cell->ends & before;
    uint64_t first = align_down(bit, CELL_GRANULES);
    if (starts != 0) {
        unsigned nearest = 63 - (unsigned)__builtin_clzll(starts);
        ends >>= nearest;
        first += nearest;
    } else {
        ends |= cell->carry == 0;
        first -= cell->carry;
    }
    if (ends != 0 ||
        ((cell->ends & index_mask(bit)) != 0 &&
         (offset & ((UINT64_C(1) << region->shift) - 1)) >= region->last_granule_bytes)) {
        return false;
    }
    *block = index_ref(region, first);
    return true;
}

static inline bool index_find(struct block_index *index, uint64_t address, struct block_ref *block)
{
    const struct index_region *region = index_region_of(index, address);
    return region != NULL && index_find_in(index, region, address, block);
}

/* Starts loading what index_find() will need for the words in `words`, so that the misses of
 * scattered pointers overlap. */
static inline void index_prefetch(const struct block_index *index, struct range words)
{
    const struct index_region *region = index->recent;
    for (uint64_t at = words.start; at < words.end; at += sizeof(uint64_t)) {
        uint64_t offset = peek_to_mark(at) - region->range.start;
        if (offset < region->range.end - region->range.start) {
            const struct index_cell *cell =
                &index->cells.items[region->first_cell + (offset >> region->shift) / CELL_GRANULES];
            __builtin_prefetch(cell);
            __builtin_prefetch((const char *)(cell + 1) - 1);
        }
    }
}

static inline uint64_t index_size(const struct block_index *index, struct block_ref block)
{
    size_t cell = block.bit / CELL_GRANULES;
    uint64_t ends = index->cells.items[cell].ends & ~(index_mask(block.bit) - 1);
    while (ends == 0) {
        ends = index->cells.items[++cell].ends;
    }
    uint64_t last = cell * CELL_GRANULES + (uint64_t)__builtin_ctzll(ends);
    return ((last - block.bit) << block.region->shift) + block.region->last_granule_bytes;
}

/* For an address that index_find() has placed in `block`: whether it is where the allocator's own
 * links to the next block point. glibc lends that word to the block before. */
static inline bool index_is_next_header(const struct block_index *index, struct block_ref block,
                                        uint64_t address)
{
    const struct index_region *region = block.region;
    uint64_t bit = block.bit + ((address - block.address) >> region->shift);
    return bit != block.bit && region->shift != INDEX_WORD_SHIFT &&
           region->last_granule_bytes == HEAP_WORD_BYTES &&
           (index->cells.items[bit / CELL_GRANULES].ends & index_mask(bit)) != 0 &&
           address % HEAP_WORD_BYTES == 0;
}

static inline size_t index_end_cell(const struct index_region *region)
{
    return region->first_cell +
           ((region->range.end - 1 - region->range.start) >> region->shift) / CELL_GRANULES + 1;
}

/* Goes through the blocks by ascending address. Starts zeroed. */
struct index_cursor {
    size_t next_region;
    size_t cell;
    size_t end_cell;
    uint64_t starts;
};

static inline bool index_next(const struct block_index *index, struct index_cursor *cursor,
                              struct block_ref *block)
{
    while (cursor->starts == 0) {
        if (++cursor->cell >= cursor->end_cell) {
            if (cursor->next_region == index->regions.count) {
                return false;
            }
            const struct index_region *region = &index->regions.items[cursor->next_region++];
            cursor->cell = region->first_cell;
            cursor->end_cell = index_end_cell(region);
        }
        cursor->starts = index->cells.items[cursor->cell].starts;
    }
    *block = index_ref(&index->regions.items[cursor->next_region - 1],
                       cursor->cell * CELL_GRANULES + (uint64_t)__builtin_ctzll(cursor->starts));
    cursor->starts &= cursor->starts - 1;
    return true;
}

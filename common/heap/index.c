#include "common/heap/index.h"

#include <string.h>

#include "common/heap/progress.h"

static const struct index_region no_region;

static void add_part(struct block_index *index, struct range range, enum part_kind kind)
{
    index->failed = index->failed || !ARRAY_PUSH(&index->parts, (struct index_part){range, kind});
}

static void add_bookkeeping(void *context, struct range range)
{
    struct block_index *index = context;
    index->failed = index->failed || !ARRAY_PUSH(&index->owned, range);
    add_part(index, range, PART_OWNED);
}

static void add_free_pages(void *context, struct range range, enum free_kind kind)
{
    add_part(context, range, kind == FREE_RECLAIMABLE ? PART_RECLAIMABLE : PART_KEPT);
}

static void describe(void *context, struct heap_traits traits)
{
    struct block_index *index = context;
    index->failed = index->failed ||
                    !ARRAY_PUSH(&index->traits, (struct index_traits){index->parts.count, traits});
}

static void push_region(struct block_index *index, struct index_region region)
{
    region.first_cell = index->cells.count;
    size_t end = index_end_cell(&region);
    index->failed =
        index->failed || !ARRAY_RESERVE(&index->cells, end) || !ARRAY_PUSH(&index->regions, region);
    if (!index->failed) {
        memset(&index->cells.items[region.first_cell], 0,
               (end - region.first_cell) * sizeof(struct index_cell));
        index->cells.count = end;
        index->sorted = false;
    }
    progress_report(0, 0, 0, 1);
}

static void add_region(void *context, struct range owned, uint64_t first_block, unsigned shift,
                       unsigned slack)
{
    add_bookkeeping(context, owned);
    push_region(context,
                (struct index_region){.range = {first_block, max_u64(owned.end, first_block + 1)},
                                      .shift = shift,
                                      .last_granule_bytes = (UINT64_C(1) << shift) - slack});
}

/* Adds the block if it is absent, and removes it if it is there. */
static void toggle(struct block_index *index, const struct index_region *region, uint64_t address,
                   uint64_t size, bool present)
{
    uint64_t base = region->first_cell * CELL_GRANULES;
    uint64_t first = base + ((address - region->range.start) >> region->shift);
    uint64_t last = base + ((address + size - 1 - region->range.start) >> region->shift);
    struct index_cell *cells = index->cells.items;
    cells[first / CELL_GRANULES].starts ^= index_mask(first);
    cells[last / CELL_GRANULES].ends ^= index_mask(last);
    for (uint64_t cell = first / CELL_GRANULES + 1; cell <= last / CELL_GRANULES; cell++) {
        cells[cell].carry = present ? (uint32_t)(cell * CELL_GRANULES - first) : 0;
    }
    index->blocks += present ? 1 : UINT64_MAX;
    index->bytes += present ? size : -size;
}

static void add_block(void *context, uint64_t address, uint64_t size)
{
    struct block_index *index = context;
    if (!index->failed) {
        toggle(index, &index->regions.items[index->regions.count - 1], address, size, true);
    }
}

static void add_lone_block(void *context, struct range owned, uint64_t address, uint64_t size)
{
    add_bookkeeping(context, owned);
    add_part(context, owned, PART_LONE);
    push_region(context, (struct index_region){.range = {address, address + size},
                                               .shift = INDEX_LONE_SHIFT,
                                               .last_granule_bytes = size});
    add_block(context, address, size);
}

static void sort_regions(struct block_index *index)
{
    if (!index->sorted) {
        ARRAY_SORT(&index->regions, array_compare_keys);
        size_t count = index->regions.count;
        index->bounds = count > 0 ? (struct range){index->regions.items[0].range.start,
                                                   index->regions.items[count - 1].range.end}
                                  : (struct range){0};
        index->recent = &no_region;
        index->sorted = true;
    }
}

static uint64_t size_at(void *context, uint64_t address)
{
    struct block_index *index = context;
    struct block_ref block;
    sort_regions(index);
    return !index->failed && index_find(index, address, &block) && block.address == address
               ? index_size(index, block)
               : 0;
}

static void withdraw(void *context, uint64_t address)
{
    struct block_index *index = context;
    uint64_t size = size_at(index, address);
    if (size != 0) {
        toggle(index, index->recent, address, size, false);
    }
}

/* The address may be in a heap that is walked later, so it is looked up only for marking. */
static void hold(void *context, uint64_t address)
{
    struct block_index *index = context;
    index->failed = index->failed || !ARRAY_PUSH(&index->held, address);
}

struct heap_visitor index_visitor(struct block_index *index)
{
    return (struct heap_visitor){add_region, add_block, add_lone_block, add_bookkeeping, size_at,
                                 withdraw,   hold,      add_free_pages, describe,        index};
}

bool index_seal(struct block_index *index, struct error *err)
{
    sort_regions(index);
    ARRAY_SORT(&index->owned, array_compare_keys);
    index->by_cell.count = 0;
    for (size_t i = 0; i < index->regions.count && !index->failed; i++) {
        index->failed =
            !ARRAY_PUSH(&index->by_cell, (struct cell_owner){index->regions.items[i].first_cell,
                                                             &index->regions.items[i]});
    }
    ARRAY_SORT(&index->by_cell, array_compare_keys);
    return !index->failed || error_no_memory(err);
}

struct index_savepoint index_save(const struct block_index *index)
{
    return (struct index_savepoint){index->regions.count, index->cells.count, index->owned.count,
                                    index->held.count,    index->parts.count, index->traits.count,
                                    index->blocks,        index->bytes};
}

void index_roll_back(struct block_index *index, struct index_savepoint saved)
{
    size_t kept = 0;
    for (size_t i = 0; i < index->regions.count; i++) {
        if (index->regions.items[i].first_cell < saved.cells) {
            index->regions.items[kept++] = index->regions.items[i];
        }
    }
    index->regions.count = kept;
    index->cells.count = saved.cells;
    index->owned.count = saved.owned;
    index->held.count = saved.held;
    index->parts.count = saved.parts;
    index->traits.count = saved.traits;
    index->blocks = saved.blocks;
    index->bytes = saved.bytes;
    index->sorted = false;
}

bool index_has_overlap(struct block_index *index)
{
    sort_regions(index);
    for (size_t i = 1; i < index->regions.count; i++) {
        if (index->regions.items[i].range.start < index->regions.items[i - 1].range.end) {
            return true;
        }
    }
    return false;
}

const struct index_region *index_find_region(struct block_index *index, uint64_t address)
{
    size_t rank = ARRAY_RANK(&index->regions, address);
    if (rank == 0 || address >= index->regions.items[rank - 1].range.end) {
        return NULL;
    }
    index->recent = &index->regions.items[rank - 1];
    return index->recent;
}

struct block_ref index_block_at(struct block_index *index, uint64_t bit)
{
    return index_ref(
        index->by_cell.items[ARRAY_RANK(&index->by_cell, bit / CELL_GRANULES) - 1].region, bit);
}

/* The heap of an image: its blocks, its roots, and after heap_mark() what is reachable. */
#pragma once

#include "common/heap/coverage.h"
#include "common/heap/index.h"
#include "common/heap/layouts.h"
#include "common/heap/leftovers.h"
#include "common/heap/links.h"
#include "common/heap/pages.h"
#include "common/heap/roots.h"

/* Pages are asked about before they are read, in any range longer than this. */
#define HEAP_DENSE_BYTES (128 * KIB)

/* heap->inexact has a bit for each span of memory; spans that are far apart share one. */
enum {
    HEAP_SPAN_BYTES = 1024,
    HEAP_SPANS = 1 << 22
};

struct heap {
    struct image *image;
    struct block_index index;
    struct walk_totals totals;
    bool is_complete;      /* if not, the blocks are the profiler's */
    const char *sampling;  /* then "tracked" or "sampled" */
    double listed_percent; /* and their share of the bytes in use; negative if unknown */
    struct coverage coverage;
    uint64_t interval_bytes; /* the profiler's, or FIGURE_UNKNOWN if it does not run */
    root_list roots;
    range_list tracked; /* the profiler's blocks, which lie within the roots' ranges */
    partial_list partial;
    struct layouts *layouts; /* NULL unless a runtime has described its blocks */
    struct pages pages;
    uint64_t *leaders;       /* a bit for each granule */
    uint64_t *held_by_links; /* likewise; see heap_is_stale_link() */
    uint64_t *inexact;       /* see heap_points_exactly() */
    struct id_map borrowed;  /* as in struct heap_catalog */
};

/* Lists the blocks and finds the roots. The agent and the CLI each define it, with listing.h. */
bool heap_load(struct heap *heap, struct image *image, struct error *err);
void heap_open(struct heap *heap, struct image *image, const char *allocator);
/* Takes what the C library allocated for the agent's threads out of a sealed index. */
void heap_withdraw_own_blocks(struct heap *heap);

bool heap_mark(struct heap *heap, struct error *err);

/* Takes the next part that is in no block off `rest`, which is of a root's range. */
static inline bool heap_next_root_part(const struct heap *heap, struct range *rest,
                                       struct range *part)
{
    return ranges_next_gap(&heap->tracked, rest, part);
}

static inline bool heap_is_live(const struct heap *heap, struct block_ref block)
{
    return (heap->index.cells.items[block.bit / CELL_GRANULES].live & index_mask(block.bit)) != 0;
}

static inline enum reach heap_reach(const struct heap *heap, struct block_ref block)
{
    if (heap_is_live(heap, block)) {
        return REACH_LIVE;
    }
    return (heap->leaders[block.bit / CELL_GRANULES] & index_mask(block.bit)) != 0
               ? REACH_LEAKED
               : REACH_LEAKED_INDIRECTLY;
}

/* A recycled block often still has a free list's link in it, which points at the last word of some
 * unrelated block. One such word would make all that follows that block look shared. So a word of
 * a live block that looks like this counts only where its target would otherwise be lost. */
static inline bool heap_is_stale_link(struct heap *heap, struct block_ref holder, uint64_t at,
                                      struct block_ref target)
{
    return index_is_next_header(&heap->index, target, peek_word(at)) &&
           (heap->held_by_links[target.bit / CELL_GRANULES] & index_mask(target.bit)) == 0 &&
           links_looks_stale(&heap->index, holder, at);
}

static inline uint64_t heap_span_of(uint64_t address)
{
    return address / HEAP_SPAN_BYTES % HEAP_SPANS;
}

/* True only if each word of this block that lies in a region is the start of a block. Marking has
 * looked up every word of a live block, so a second reader of such a block need not. */
static inline bool heap_points_exactly(const struct heap *heap, struct block_ref block,
                                       uint64_t size)
{
    uint64_t first = heap_span_of(block.address);
    uint64_t last = heap_span_of(block.address + size - 1);
    return size <= HEAP_SPAN_BYTES && heap_is_live(heap, block) &&
           (heap->inexact[first / 64] & index_mask(first)) == 0 &&
           (heap->inexact[last / 64] & index_mask(last)) == 0;
}

/* Takes the next stretch that is worth reading off `rest`. */
static inline bool heap_next_stretch(struct heap *heap, struct range *rest, struct range *stretch)
{
    if (rest->end - rest->start > HEAP_DENSE_BYTES) {
        return pages_next_run(&heap->pages, rest, HEAP_DENSE_BYTES / 2, stretch);
    }
    *stretch = *rest;
    rest->start = rest->end;
    return stretch->start < stretch->end;
}

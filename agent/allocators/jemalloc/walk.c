#include "agent/allocators/jemalloc/walk.h"

#include <inttypes.h>
#include <pthread.h>

enum {
    /* The index pays for all of a region, so a larger extent than this is not part of one. */
    LONE_BYTES = 256 * 1024
};

/* Only the copy that serves malloc() is walked. */
static struct facts facts;

static bool read_classes(const struct jemalloc *copy)
{
    uint64_t small = GET_COUNT(copy, "arenas.nbins");
    uint64_t large = GET_COUNT(copy, "arenas.nlextents");
    uint64_t cached = GET_COUNT(copy, "arenas.nhbins");
    if (small >= MAX_CLASSES || large >= MAX_CLASSES - small || cached - 1 >= small + large) {
        return false;
    }
    facts.small_classes = (unsigned)small;
    facts.classes = (unsigned)(small + large);
    facts.cached_classes = (unsigned)cached;
    bool known = true;
    for (unsigned i = 0; i < small; i++) {
        facts.class[i].size = GET_SIZE(copy, "arenas.bin.%u.size", i);
        facts.class[i].slab_bytes = GET_SIZE(copy, "arenas.bin.%u.slab_size", i);
        facts.class[i].slab_blocks = GET_COUNT(copy, "arenas.bin.%u.nregs", i);
        known = known && facts.class[i].size % WORD == 0 &&
                facts.class[i].size * facts.class[i].slab_blocks == facts.class[i].slab_bytes;
    }
    for (unsigned i = 0; i < large; i++) {
        facts.class[small + i].size = GET_SIZE(copy, "arenas.lextent.%u.size", i);
    }
    return known;
}

void jemalloc_prepare_walk(const struct jemalloc *copy)
{
    control_enter(copy);
    facts.copy = copy;
    facts.counters.count = 0;
    facts.page_bytes = GET_SIZE(copy, "arenas.page");
    uint64_t state = GET_POINTER(copy, "thread.allocatedp");
    facts.state_offset = state - (uintptr_t)pthread_self();
    bool ok = state != FIGURE_UNKNOWN && facts.page_bytes != FIGURE_UNKNOWN && read_classes(copy);
    /* The names of arenas are those of the last refresh. */
    struct error ignored;
    uint64_t arenas = ok && control_refresh(copy, &ignored) ? GET_COUNT(copy, "arenas.narenas") : 0;
    facts.has_caches = or_zero(GET_SIZE(copy, "stats.arenas.%d.tcache_bytes", ALL_ARENAS)) > 0;
    for (unsigned i = 0; i < or_zero(arenas); i++) {
        uint64_t counter = GET_POINTER(copy, "experimental.arenas.%u.pactivep", i);
        if (counter != FIGURE_UNKNOWN && !ARRAY_PUSH(&facts.counters, counter)) {
            facts.counters.count = 0;
            return;
        }
    }
}

bool walk_can_read(const struct walk *walk, uint64_t address, uint64_t size)
{
    const struct mapping *mapping = maps_find(&walk->image->maps, address);
    return mapping != NULL && mapping->readable && address + size >= address &&
           (address + size <= mapping->end || maps_cover(&walk->image->maps, address, size));
}

void walk_hold_words(struct walk *walk, struct range words)
{
    for (uint64_t at = words.start; at + WORD <= words.end; at += WORD) {
        uint64_t word = peek_word(at);
        if (word >= walk->facts->page_bytes && maps_find(&walk->image->maps, word) != NULL) {
            WALK_PUSH(walk, held, word);
        }
    }
}

static bool find_arenas(struct walk *walk, struct error *err)
{
    if (facts.counters.count == 0) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "it does not tell where its arenas are, as 5.2.1 and later do when built "
                         "with statistics");
    }
    /* Any but the first may have been destroyed since. */
    bool found = metadata_add(walk, facts.counters.items[0]);
    for (size_t i = 1; i < facts.counters.count; i++) {
        metadata_add(walk, facts.counters.items[i]);
    }
    walk->module = image_find_module(walk->image, (uintptr_t)facts.copy->control);
    return (found && walk->module != NULL) ||
           error_set(err, ERROR_UNSUPPORTED, "its metadata has an unknown layout");
}

static uint64_t bytes_of(const struct extent *extent)
{
    return extent->range.end - extent->range.start;
}

static void report_block(struct walk *walk, const struct extent *extent, struct range block,
                         const struct heap_visitor *visitor)
{
    visitor->block(visitor->context, block.start, block.end - block.start);
    if (extent->is_unsettled) {
        WALK_PUSH(walk, held, block.start);
    }
}

static void report_slab(struct walk *walk, const struct extent *slab,
                        const struct heap_visitor *visitor)
{
    uint64_t size = facts.class[slab->class].size;
    for (uint64_t group = 0; group * 64 < facts.class[slab->class].slab_blocks; group++) {
        for (uint64_t used = extent_used_bits(walk, slab, group); used != 0; used &= used - 1) {
            uint64_t start =
                slab->range.start + (group * 64 + (uint64_t)__builtin_ctzll(used)) * size;
            report_block(walk, slab, (struct range){start, start + size}, visitor);
        }
    }
}

static void report_lone(struct walk *walk, const struct extent *extent,
                        const struct heap_visitor *visitor)
{
    if (extent->use == EXTENT_FREE) {
        visitor->bookkeeping(visitor->context, extent->range);
        return;
    }
    struct range block = extent_large_block(walk, extent);
    visitor->lone_block(visitor->context, extent->range, block.start, block.end - block.start);
    if (extent->is_unsettled) {
        WALK_PUSH(walk, held, block.start);
    }
}

static bool is_lone(const struct extent *extent)
{
    return extent->use != EXTENT_SLAB && bytes_of(extent) > LONE_BYTES;
}

/* Reports the extents that adjoin the one at `first`; returns the position after them. */
static size_t report_run(struct walk *walk, size_t first, const struct heap_visitor *visitor)
{
    const struct extent *extents = walk->extents.items;
    if (is_lone(&extents[first])) {
        report_lone(walk, &extents[first], visitor);
        return first + 1;
    }
    struct range run = {extents[first].range.start, extents[first].range.start};
    uint64_t sizes = 2 * (uint64_t)WORD; /* its lowest bit is the granule */
    size_t end = first;
    for (; end < walk->extents.count && extents[end].range.start == run.end &&
           !is_lone(&extents[end]);
         end++) {
        run.end = extents[end].range.end;
        sizes |= extents[end].use != EXTENT_FREE ? facts.class[extents[end].class].size : 0;
    }
    visitor->region(visitor->context, run, run.start, (unsigned)__builtin_ctzll(sizes), 0);
    for (const struct extent *extent = &extents[first]; extent < &extents[end]; extent++) {
        if (extent->use == EXTENT_SLAB) {
            report_slab(walk, extent, visitor);
        } else if (extent->use == EXTENT_LARGE) {
            report_block(walk, extent, extent_large_block(walk, extent), visitor);
        }
    }
    return end;
}

struct sums {
    uint64_t allocated_bytes;
    uint64_t active_bytes;
    uint64_t unsettled_bytes;
};

/* As jemalloc counts: a small block that has an extent to itself is of the least large class. */
static struct sums add_up(const struct walk *walk)
{
    struct sums sums = {0};
    for (size_t i = 0; i < walk->extents.count; i++) {
        const struct extent *extent = &walk->extents.items[i];
        sums.unsettled_bytes += extent->is_unsettled ? bytes_of(extent) : 0;
        sums.active_bytes += extent->use != EXTENT_FREE ? bytes_of(extent) : 0;
        if (extent->use == EXTENT_LARGE) {
            sums.allocated_bytes += facts.class[max_u64(extent->class, facts.small_classes)].size;
        }
        for (uint64_t group = 0;
             extent->use == EXTENT_SLAB && group * 64 < facts.class[extent->class].slab_blocks;
             group++) {
            sums.allocated_bytes +=
                (uint64_t)__builtin_popcountll(extent_used_bits(walk, extent, group)) *
                facts.class[extent->class].size;
        }
    }
    return sums;
}

static bool agree(const char *what, uint64_t found, uint64_t counted, uint64_t slack,
                  struct error *err)
{
    return max_u64(found, counted) - min_u64(found, counted) <= slack ||
           error_set(err, ERROR_UNSUPPORTED,
                     "it counts %" PRIu64 " bytes as %s, and the walk found %" PRIu64, counted,
                     what, found);
}

/* Only with no thread inside jemalloc are its counters exact, and its locks free. */
static bool check_totals(const struct walk *walk, struct sums sums, struct error *err)
{
    uint64_t active = 0;
    for (size_t i = 0; i < facts.counters.count; i++) {
        uint64_t counter = facts.counters.items[i];
        active += metadata_holds(walk, counter, WORD) ? peek_word(counter) * facts.page_bytes : 0;
    }
    /* An arena may be newer than our list, and pages may be on their way in or out. */
    uint64_t slack = sums.unsettled_bytes + active / 8 + (walk->busy_threads + 1) * 4 * MIB;
    if (!agree("active", sums.active_bytes, active, slack, err)) {
        return false;
    }
    struct walk_totals own;
    if (walk->busy_threads > 0 || !busy_ask_totals(facts.copy, &own)) {
        return true;
    }
    /* With split bins, jemalloc itself miscounts the large ones. */
    return agree("allocated", sums.allocated_bytes, own.in_use_bytes, 0, err) &&
           (walk->layout->has_split_bins ||
            agree("cached", walk->counted_cached_bytes, own.cached_bytes, 0, err));
}

static void report(struct walk *walk, const struct heap_visitor *visitor)
{
    for (size_t i = 0; i < walk->metadata.count; i++) {
        visitor->bookkeeping(visitor->context, walk->metadata.items[i]);
    }
    for (size_t next = 0; next < walk->extents.count;) {
        next = report_run(walk, next, visitor);
    }
    for (size_t i = 0; i < walk->withdrawn.count; i++) {
        visitor->withdraw(visitor->context, walk->withdrawn.items[i]);
    }
    for (size_t i = 0; i < walk->held.count; i++) {
        visitor->hold(visitor->context, walk->held.items[i]);
    }
    if (walk->busy_threads > 0) {
        image_note(walk->image,
                   "%zu thread%s may have been inside jemalloc; the blocks last handled there "
                   "count as reachable, which can hide the newest leaks",
                   walk->busy_threads, walk->busy_threads == 1 ? "" : "s");
    }
}

bool jemalloc_walk(struct image *image, const struct heap_visitor *visitor,
                   struct walk_totals *totals, struct error *err)
{
    struct walk walk = {.facts = &facts, .image = image};
    bool ok = find_arenas(&walk, err) && extents_find(&walk, err);
    if (ok) {
        busy_find(&walk);
    }
    ok = ok && extents_decode(&walk, err) && caches_read(&walk, err);
    struct sums sums = ok ? add_up(&walk) : (struct sums){0};
    ok = ok && check_totals(&walk, sums, err);
    if (ok) {
        report(&walk, visitor);
        *totals = (struct walk_totals){sums.allocated_bytes, walk.cached_bytes};
    }
    ARRAY_FREE(&walk.metadata);
    ARRAY_FREE(&walk.extents);
    ARRAY_FREE(&walk.threads);
    ARRAY_FREE(&walk.held);
    ARRAY_FREE(&walk.withdrawn);
    return walk.out_of_memory ? error_no_memory(err) : ok;
}

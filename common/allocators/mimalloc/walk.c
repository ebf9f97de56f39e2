/* Reports mimalloc's blocks, once all its pages have been found and checked. */
#include "common/allocators/mimalloc/walk.h"

#include "common/allocators/walker.h"

enum {
    /* The index pays for all of a region, so a larger block or gap than this is not part of one. */
    LONE_BYTES = 256 * 1024
};

struct report {
    const struct mi_walk *walk;
    const struct heap_visitor *visitor;
    uint64_t bytes;
};

static uint64_t used_bits(const struct mi_walk *walk, const struct mi_page *page, uint64_t group)
{
    uint64_t rest = page->capacity - group * 64;
    return ~walk->free_bits.items[page->first_word + group] &
           (rest < 64 ? (UINT64_C(1) << rest) - 1 : UINT64_MAX);
}

static void report_blocks(struct report *report, const struct mi_page *page)
{
    const struct heap_visitor *visitor = report->visitor;
    for (uint64_t group = 0; group * 64 < page->capacity; group++) {
        for (uint64_t used = used_bits(report->walk, page, group); used != 0; used &= used - 1) {
            uint64_t number = group * 64 + (uint64_t)__builtin_ctzll(used);
            visitor->block(visitor->context, page->first_block + number * page->block_bytes,
                           page->block_bytes);
            report->bytes += page->block_bytes;
        }
    }
}

static bool is_lone(const struct mi_page *page)
{
    return page->capacity == 1 && page->block_bytes > LONE_BYTES;
}

static void report_lone(struct report *report, const struct mi_page *page)
{
    const struct heap_visitor *visitor = report->visitor;
    if (used_bits(report->walk, page, 0) == 0) {
        visitor->bookkeeping(visitor->context, page->range);
        return;
    }
    visitor->lone_block(visitor->context, page->range, page->first_block, page->block_bytes);
    report->bytes += page->block_bytes;
}

/* Reports the pages near the one at `first`, up to `limit`; returns the position after them. */
static size_t report_run(struct report *report, size_t first, uint64_t limit)
{
    const struct mi_page *pages = report->walk->pages.items;
    if (is_lone(&pages[first])) {
        report_lone(report, &pages[first]);
        return first + 1;
    }
    struct range run = pages[first].range;
    uint64_t offsets = MI_SLICE_BYTES | run.start; /* its lowest bit is the granule */
    size_t end = first;
    for (; end < report->walk->pages.count && pages[end].range.start < limit &&
           pages[end].range.start <= run.end + LONE_BYTES && !is_lone(&pages[end]);
         end++) {
        run.end = pages[end].range.end;
        offsets |= pages[end].first_block | pages[end].block_bytes;
    }
    report->visitor->region(report->visitor->context, run, run.start,
                            (unsigned)__builtin_ctzll(offsets), 0);
    for (size_t i = first; i < end; i++) {
        report_blocks(report, &pages[i]);
    }
    return end;
}

static void report_unused(const struct report *report, uint64_t start, uint64_t end)
{
    if (start < end) {
        report->visitor->bookkeeping(report->visitor->context, (struct range){start, end});
    }
}

static void report_pages(struct report *report)
{
    const struct mi_walk *walk = report->walk;
    size_t next = 0;
    for (size_t i = 0; i < walk->owned.count; i++) {
        struct range rest = walk->owned.items[i];
        while (next < walk->pages.count && walk->pages.items[next].range.start < rest.end) {
            report_unused(report, rest.start, walk->pages.items[next].range.start);
            next = report_run(report, next, rest.end);
            rest.start = walk->pages.items[next - 1].range.end;
        }
        report_unused(report, rest.start, rest.end);
    }
}

static void report_held(const struct mi_walk *walk, const struct heap_visitor *visitor)
{
    for (size_t i = 0; i < walk->held.count; i++) {
        visitor->hold(visitor->context, walk->held.items[i]);
    }
    for (size_t i = 0; i < walk->pages.count; i++) {
        const struct mi_page *page = &walk->pages.items[i];
        for (uint64_t number = 0; page->is_unsettled && number < page->capacity; number++) {
            visitor->hold(visitor->context, page->first_block + number * page->block_bytes);
        }
    }
    if (walk->pages_in_hand > 0) {
        image_note(walk->image, "blocks may have been changing hands inside mimalloc; what they "
                                "point to counts as reachable, which can hide the newest leaks");
    }
    if (walk->unsettled_pages > 0) {
        image_note(walk->image,
                   "%zu of mimalloc's pages %s being changed or damaged; what is on none of their "
                   "free lists counts as in use and reachable, which can hide leaks",
                   walk->unsettled_pages, walk->unsettled_pages == 1 ? "was" : "were");
    }
}

static bool is_emptied(const struct mi_walk *walk, const struct mi_page *page)
{
    uint64_t used = 0;
    for (uint64_t group = 0; group * 64 < page->capacity; group++) {
        used |= used_bits(walk, page, group);
    }
    return used == 0;
}

static void report_free_pages(const struct mi_walk *walk, const struct heap_visitor *visitor)
{
    if (walk->lacks_free_slices) {
        return;
    }
    for (size_t i = 0; i < walk->purged.count; i++) {
        visitor->free_pages(visitor->context, walk->purged.items[i], FREE_RECLAIMABLE);
    }
    for (size_t i = 0; i < walk->kept.count; i++) {
        visitor->free_pages(visitor->context, walk->kept.items[i], FREE_KEPT);
    }
    /* Other threads have freed all the blocks of such a page, and its own has not noticed. */
    for (size_t i = 0; i < walk->pages.count; i++) {
        const struct mi_page *page = &walk->pages.items[i];
        if (is_emptied(walk, page)) {
            bool is_abandoned = ranges_hold(&walk->abandoned, page->range.start);
            visitor->free_pages(visitor->context, page->range,
                                is_abandoned ? FREE_RECLAIMABLE : FREE_KEPT);
        }
    }
    int64_t delay = 0;
    bool is_2_0 = mi_read_option(walk, "decommit_delay", &delay);
    visitor->describe(visitor->context,
                      (struct heap_traits){.setting = is_2_0 ? "MIMALLOC_DECOMMIT_DELAY"
                                                             : "MIMALLOC_PURGE_DELAY"});
}

static enum walk_outcome walk_mimalloc(struct image *image, const struct image_module *module,
                                       const struct heap_visitor *visitor,
                                       struct walk_totals *totals, struct error *err)
{
    struct mi_walk walk = {.image = image, .module = module};
    uint64_t queue_bytes = 0;
    walk.queues = mi_find_queues(image, module, &queue_bytes);
    if (walk.queues == 0) {
        return WALK_ABSENT;
    }
    mi_find_options(&walk);
    bool ok = queue_bytes == MI_QUEUE_BYTES_2 ? mi_read_segments(&walk, err)
                                              : mi_read_page_map(&walk, err);
    if (!ok && walk.has_shared_page) {
        error_set(err, ERROR_UNSUPPORTED,
                  "a file, a device or shared memory is mapped into one of its pages");
    }
    if (walk.out_of_memory) {
        ok = error_no_memory(err);
    }
    ok = ok && mi_read_free_lists(&walk, err);
    if (ok) {
        struct report report = {&walk, visitor, 0};
        ranges_merge(&walk.owned);
        report_pages(&report);
        report_held(&walk, visitor);
        report_free_pages(&walk, visitor);
        *totals = (struct walk_totals){.in_use_bytes = report.bytes};
    }
    ARRAY_FREE(&walk.pages);
    ARRAY_FREE(&walk.owned);
    ARRAY_FREE(&walk.purged);
    ARRAY_FREE(&walk.kept);
    ARRAY_FREE(&walk.abandoned);
    ARRAY_FREE(&walk.delayed);
    ARRAY_FREE(&walk.held);
    ARRAY_FREE(&walk.free_bits);
    return ok ? WALK_DONE : WALK_REFUSED;
}

static bool has_mimalloc(const struct image *image, const struct image_module *module)
{
    uint64_t queue_bytes = 0;
    return mi_find_queues(image, module, &queue_bytes) != 0;
}

const struct walker walker_mimalloc = {
    .name = "mimalloc",
    .walk = walk_mimalloc,
    .is_in = has_mimalloc,
};

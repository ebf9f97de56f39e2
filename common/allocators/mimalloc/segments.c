/* Finds the pages of mimalloc 2, as in mi_segment_t of its types.h and in its segment.c.
 *
 * No list has all the segments, but each starts at a multiple of 32 MiB and has a cookie: its own
 * address XOR a random number in the main heap. So every such address is tried, which also finds
 * the segments that ended threads have abandoned, and tells two copies of mimalloc apart. The
 * header has a record for each slice. A page's is that of its first slice, and is cleared when the
 * page is freed.
 */
#include "common/allocators/mimalloc/walk.h"
#include "common/allocators/probe.h"
#include "common/heap/pages.h"
#include "common/heap/progress.h"
#include "common/text.h"

#define SEGMENT_BYTES (32 * MIB)

enum {
    SEGMENT_SLICES = 512,
    FIRST_COOKIE = 160, /* where a segment may have it */
    LAST_COOKIE = 320,
    DIRECT_BYTES = 129 * MI_WORD, /* of a heap's `pages_free_direct` */
    MAX_HEAD_BYTES = 512,         /* of a heap, before that */
    TLD_BACKING_HEAP = 16,
    HEAP_COOKIE = 24, /* after `thread_delayed_free` */
    LARGEST_BINNED_BYTES = 128 * 1024,
    /* From `segment_slices`. */
    SEGMENT_INFO_SLICES = 8,
    SEGMENT_ENTRIES = 24,
    SEGMENT_RECORDS = 40,
    PAGE_CAPACITY = 10,
    PAGE_RESERVED = 12,
    PAGE_FREE = 16,
    PAGE_START = 48 /* since 2.1.4 */
};

struct page_layout {
    uint64_t bytes;
    uint64_t used;
    uint64_t block_size;
    uint64_t local_free;
    uint64_t thread_free; /* `xheap` follows it */
    /* How far into a page its first block lies. NULL if the page tells. */
    uint64_t (*lead)(uint64_t block_bytes);
};

static uint64_t lead_of_2_0(uint64_t block_bytes)
{
    return block_bytes <= 1024 ? 384 : 0;
}

static uint64_t lead_of_2_1(uint64_t block_bytes)
{
    if (block_bytes <= 64) {
        return 3 * block_bytes;
    }
    return block_bytes <= 512 ? block_bytes : 0;
}

static const struct page_layout layouts[] = {
    {96, 32, 40, 24, 56, NULL},
    {80, 24, 28, 32, 40, lead_of_2_0},
    {80, 24, 28, 32, 40, lead_of_2_1},
};

struct segment {
    struct range range;
    uint64_t records;
    uint64_t entries;
    uint64_t used; /* its count of pages */
};

struct search {
    struct mi_walk *walk;
    uint64_t main_heap;
    uint64_t delayed_offset; /* in a heap */
    uint64_t cookie;
    ARRAY(struct segment) segments; /* by address */
    address_list heaps;
};

/* Its first member points to the thread's data, which points back. */
static bool find_main_heap(struct search *search)
{
    const struct mi_walk *walk = search->walk;
    for (uint64_t head = MI_WORD; head <= MAX_HEAD_BYTES; head += MI_WORD) {
        uint64_t heap = walk->queues - DIRECT_BYTES - head;
        uint64_t backing =
            mi_can_read(walk->image, heap, MI_WORD) ? peek_word(heap) + TLD_BACKING_HEAP : 0;
        if (range_holds(walk->module->range, backing) &&
            mi_can_read(walk->image, backing, MI_WORD) && peek_word(backing) == heap) {
            /* The arrays came first until 2.1.4. */
            uint64_t delayed = head == MI_WORD
                                   ? walk->queues + (uint64_t)MI_QUEUES * MI_QUEUE_BYTES_2
                                   : heap + MI_WORD;
            search->main_heap = heap;
            search->delayed_offset = delayed - heap;
            search->cookie = peek_word(delayed + HEAP_COOKIE);
            return true;
        }
    }
    return false;
}

static uint64_t find_cookie(const struct search *search, uint64_t start)
{
    for (uint64_t at = start + FIRST_COOKIE; at <= start + LAST_COOKIE; at += MI_WORD) {
        if (peek_word(at) == (start ^ search->cookie)) {
            return at;
        }
    }
    return 0;
}

/* Returns where the next segment may start, or 0 if this one makes no sense. */
static uint64_t add_segment(struct search *search, uint64_t start, uint64_t cookie)
{
    struct mi_walk *walk = search->walk;
    /* Since 2.1.8, two links come between. */
    uint64_t sizes = cookie + MI_WORD;
    sizes += peek_word(sizes + SEGMENT_INFO_SLICES) == 1 ? 0 : 2 * MI_WORD;
    uint64_t slices = peek_word(sizes);
    struct segment segment = {{start, start + slices * MI_SLICE_BYTES},
                              sizes + SEGMENT_RECORDS,
                              peek_word(sizes + SEGMENT_ENTRIES),
                              peek_word(cookie - MI_WORD)};
    bool fits = slices > 1 && slices <= UINT32_MAX && peek_word(sizes + SEGMENT_INFO_SLICES) == 1 &&
                segment.entries == min_u64(slices, SEGMENT_SLICES) &&
                maps_cover(&walk->image->maps, start, slices * MI_SLICE_BYTES);
    if (segment.used == 0) {
        /* It is free, or being set up. Another may have taken the rest of a huge one. */
        segment.range.end = min_u64(segment.range.end, start + SEGMENT_BYTES);
    }
    if (!fits) {
        return segment.used == 0 ? start + SEGMENT_BYTES : 0;
    }
    WALK_PUSH(walk, owned, segment.range);
    walk->out_of_memory = walk->out_of_memory || !ARRAY_PUSH(&search->segments, segment);
    return align_up(segment.range.end, SEGMENT_BYTES);
}

static bool is_present(struct pages *pages, uint64_t address)
{
    struct range rest = {address, address + MI_WORD};
    struct range run;
    return pages_next_run(pages, &rest, MI_WORD, &run);
}

static bool find_segments(struct search *search)
{
    const struct maps *maps = &search->walk->image->maps;
    struct pages pages;
    pages_open(&pages, true);
    uint64_t next = SEGMENT_BYTES;
    for (size_t i = 0; i < maps->list.count && next != 0; i++) {
        const struct mapping *mapping = &maps->list.items[i];
        if (!mapping->readable || !mapping->writable || text_starts_with(mapping->path, "/dev/")) {
            continue;
        }
        next = max_u64(next, align_up(mapping->start, SEGMENT_BYTES));
        while (next != 0 && next < mapping->end) {
            bool may_be =
                is_present(&pages, next) && mi_can_read(search->walk->image, next, MI_SLICE_BYTES);
            uint64_t cookie = may_be ? find_cookie(search, next) : 0;
            next = cookie != 0 ? add_segment(search, next, cookie) : next + SEGMENT_BYTES;
            progress_report(0, 0, 0, 1);
        }
    }
    pages_close(&pages);
    return next != 0;
}

static bool read_page(struct search *search, const struct segment *segment,
                      const struct page_layout *layout, uint64_t slice)
{
    uint64_t record = segment->records + slice * layout->bytes;
    uint64_t start = segment->range.start + slice * MI_SLICE_BYTES;
    uint64_t bytes = (uint64_t)peek_int(record) * MI_SLICE_BYTES;
    struct mi_page page = {.range = {start, start + bytes},
                           .lists = {peek_word(record + PAGE_FREE),
                                     peek_word(record + layout->local_free),
                                     align_down(peek_word(record + layout->thread_free), 4)},
                           .used = mi_peek_short(record + layout->used),
                           .capacity = mi_peek_short(record + PAGE_CAPACITY),
                           .reserved = mi_peek_short(record + PAGE_RESERVED)};
    if (layout->lead == NULL) {
        page.block_bytes = peek_word(record + layout->block_size);
        page.first_block = peek_word(record + PAGE_START);
    } else {
        page.block_bytes = peek_int(record + layout->block_size);
        page.block_bytes = page.block_bytes < 2 * GIB ? page.block_bytes : bytes;
        page.first_block = start + layout->lead(page.block_bytes);
    }
    uint64_t heap = peek_word(record + layout->thread_free + MI_WORD);
    address_list *heaps = &search->heaps;
    if (heap != 0 && heap != heaps->items[heaps->count - 1] && !ARRAY_PUSH(heaps, heap)) {
        search->walk->out_of_memory = true;
    }
    return page.range.end <= segment->range.end && mi_add_page(search->walk, page) &&
           (page.range.end - page.first_block) / page.block_bytes == page.reserved;
}

static bool read_pages(struct search *search, const struct segment *segment,
                       const struct page_layout *layout)
{
    uint64_t count = 0;
    for (uint64_t slice = 1; segment->used != 0 && slice < segment->entries; slice++) {
        uint64_t record = segment->records + slice * layout->bytes;
        if (mi_peek_short(record + PAGE_CAPACITY) == 0) {
            continue;
        }
        count++;
        if (mi_peek_short(record + layout->used) != 0 &&
            !read_page(search, segment, layout, slice)) {
            return false;
        }
    }
    progress_report(0, 0, 0, 1);
    /* Its thread may be setting up a page, or freeing one. */
    return segment->used - count <= 1;
}

static bool is_record(const struct search *search, const struct page_layout *layout,
                      uint64_t record)
{
    size_t rank = ARRAY_RANK(&search->segments, record);
    if (rank == 0) {
        return false;
    }
    const struct segment *segment = &search->segments.items[rank - 1];
    uint64_t offset = record - segment->records;
    return offset < segment->entries * layout->bytes && offset % layout->bytes == 0;
}

/* Checks that the heap's pages are among those that were found. */
static bool read_heap(struct search *search, const struct page_layout *layout, uint64_t heap)
{
    struct mi_walk *walk = search->walk;
    uint64_t queues = heap + (walk->queues - search->main_heap);
    if (!mi_has_queues(walk->image, queues, MI_QUEUE_BYTES_2) ||
        !mi_can_read(walk->image, heap + search->delayed_offset, MI_WORD)) {
        return false;
    }
    for (uint64_t bin = 0; bin < MI_QUEUES; bin++) {
        uint64_t first = peek_word(queues + bin * MI_QUEUE_BYTES_2);
        if (first != 0 && !is_record(search, layout, first)) {
            return false;
        }
    }
    WALK_PUSH(walk, delayed, peek_word(heap + search->delayed_offset));
    return true;
}

static bool try_layout(struct search *search, const struct page_layout *layout)
{
    address_list *heaps = &search->heaps;
    search->walk->pages.count = search->walk->delayed.count = heaps->count = 0;
    bool fits = ARRAY_PUSH(heaps, search->main_heap);
    search->walk->out_of_memory = search->walk->out_of_memory || !fits;
    for (size_t i = 0; fits && i < search->segments.count; i++) {
        fits = read_pages(search, &search->segments.items[i], layout);
    }
    ARRAY_SORT(heaps, array_compare_keys);
    for (size_t i = 0; fits && i < heaps->count; i++) {
        fits = (i > 0 && heaps->items[i] == heaps->items[i - 1]) ||
               read_heap(search, layout, heaps->items[i]);
    }
    return fits;
}

/* The mi_arena_t of arena.c. Its `start` is followed by its counts of segments and of words in a
 * bitmap of them. A freed segment stays in its arena, with what the program left in it. */
static bool add_arena(struct mi_walk *walk, uint64_t arena, uint64_t id)
{
    static const uint64_t starts[] = {8, 32};
    if (!mi_can_read(walk->image, arena, 64) || peek_int(arena) != id) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        uint64_t start = peek_word(arena + starts[i]);
        uint64_t count = peek_word(arena + starts[i] + MI_WORD);
        if (start % SEGMENT_BYTES == 0 && count > 0 && count <= UINT32_MAX &&
            peek_word(arena + starts[i] + MI_WORD + MI_WORD) == (count + 63) / 64 &&
            maps_cover(&walk->image->maps, start, count * SEGMENT_BYTES)) {
            WALK_PUSH(walk, owned, (struct range){start, start + count * SEGMENT_BYTES});
            return true;
        }
    }
    return false;
}

/* Tries a global as `mi_arenas`, which starts a cache line; an arena's id is its index there plus
 * one. It never ends the search of probe_globals(). */
static bool try_arenas(void *context, uint64_t address)
{
    struct mi_walk *walk = context;
    if (address % 64 != 0) {
        return false;
    }
    for (uint64_t at = address, id = 1; mi_can_read(walk->image, at, MI_WORD);
         at += MI_WORD, id++) {
        if (!add_arena(walk, peek_word(at), id)) {
            break;
        }
    }
    return false;
}

/* Any thread's mi_collect() purges the free segments, and the free slices of those that an ended
 * thread has abandoned. Those of a running thread are its own to purge. */
static void sort_free_slices(struct search *search)
{
    struct mi_walk *walk = search->walk;
    int64_t delay = 0;
    mi_read_option(walk, "purge_delay", &delay);
    range_list taken = {0};
    bool ok = true;
    for (size_t i = 0; i < walk->pages.count; i++) {
        ok = ok && ARRAY_PUSH(&taken, walk->pages.items[i].range);
    }
    range_list running = {0};
    for (size_t i = 0; i < search->segments.count; i++) {
        const struct segment *segment = &search->segments.items[i];
        struct range header = {segment->range.start, segment->range.start + MI_SLICE_BYTES};
        bool is_running = peek_word(segment->records - MI_WORD) != 0 || delay < 0;
        if (segment->used != 0) {
            ok = ok && ARRAY_PUSH(&taken, header) &&
                 ARRAY_PUSH(is_running ? &running : &walk->abandoned, segment->range);
        }
    }
    ranges_merge(&taken);
    ranges_merge(&running);
    ranges_merge(&walk->owned);
    for (size_t i = 0; i < walk->owned.count; i++) {
        struct range rest = walk->owned.items[i];
        for (struct range gap; ranges_next_gap(&taken, &rest, &gap);) {
            /* A gap may run on from one segment into a free one. */
            struct range part = {gap.start, gap.start};
            for (struct range free; delay >= 0 && ranges_next_gap(&running, &gap, &free);) {
                ok = ok && ARRAY_PUSH(&walk->kept, (struct range){part.end, free.start}) &&
                     ARRAY_PUSH(&walk->purged, free);
                part = free;
            }
            ok = ok && ARRAY_PUSH(&walk->kept, (struct range){part.end, gap.end});
        }
    }
    walk->out_of_memory = walk->out_of_memory || !ok;
    ARRAY_FREE(&taken);
    ARRAY_FREE(&running);
}

static bool search_heap(struct search *search, struct error *err)
{
    struct mi_walk *walk = search->walk;
    uint64_t last_size = walk->queues + (uint64_t)MI_QUEUES * MI_QUEUE_BYTES_2 - MI_WORD;
    if (peek_word(last_size) > LARGEST_BINNED_BYTES + 2 * MI_WORD) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "it is of version 1 or an early 3.0, whose layouts are not known");
    }
    if (!find_main_heap(search) || !find_segments(search)) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "its segments have an unknown layout, as in a secure or debug build");
    }
    probe_globals(walk->image, walk->module, try_arenas, walk);
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (try_layout(search, &layouts[i])) {
            sort_free_slices(search);
            return true;
        }
    }
    return error_set(err, ERROR_UNSUPPORTED,
                     "its pages have an unknown layout, as in a secure or debug build");
}

bool mi_read_segments(struct mi_walk *walk, struct error *err)
{
    struct search search = {.walk = walk};
    bool ok = search_heap(&search, err);
    ARRAY_FREE(&search.segments);
    ARRAY_FREE(&search.heaps);
    return ok;
}

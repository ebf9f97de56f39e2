/* Reads the spans from the page map. The allocator of huge pages enters a span at its first page,
 * and takes it out when it is freed.
 */
#include "common/allocators/google_tcmalloc/walk.h"

enum {
    SPAN_IS_FREE = 0x30, /* in its flags; only the older page heap has free spans */
    /* PageHeapAllocator, in page_heap_allocator.h. */
    POOL_ARENA = 0,
    POOL_FREE_LIST = 8,
    POOL_IN_USE = 16,
    POOL_TOTAL = 24,
    POOL_BYTES = 32,
    SPARE_DESCRIPTORS = 2 /* that it takes as it starts, and never uses */
};

#define RESERVATION_BYTES GIB /* it maps that much at a time, and aligns it so */
#define MAX_PAGES ((uint64_t)ROOT_BYTES / WORD * LEAF_PAGES)

/* What tcmalloc has reserved and not yet used cannot be read. */
static void add_mapped(struct google_heap *heap, range_list *list, uint64_t start, uint64_t size)
{
    const struct maps *maps = &heap->image->maps;
    for (size_t i = 0; i < maps->list.count && maps->list.items[i].start < start + size; i++) {
        const struct mapping *mapping = &maps->list.items[i];
        struct range part = {max_u64(mapping->start, start), min_u64(mapping->end, start + size)};
        if (part.start < part.end && mapping->writable && mapping_is_anonymous(mapping) &&
            !ARRAY_PUSH(list, part)) {
            heap->out_of_memory = true;
        }
    }
}

static void add_metadata(struct google_heap *heap, uint64_t address)
{
    if (!ranges_hold(&heap->tables, address) && google_is_metadata(heap, address, WORD)) {
        add_mapped(heap, &heap->tables, align_down(address, RESERVATION_BYTES), RESERVATION_BYTES);
        ranges_merge(&heap->tables);
    }
}

/* Returns its pages, or 0 if it is not what it should be. */
static uint64_t add_span(struct google_heap *heap, uint64_t descriptor, uint64_t page,
                         uint8_t class)
{
    if (!google_is_metadata(heap, descriptor, SPAN_BYTES) ||
        peek_word(descriptor + SPAN_FIRST_PAGE) != page) {
        return 0;
    }
    struct span_state state;
    peek_copy(&state, descriptor + SPAN_STATE, sizeof state);
    uint64_t pages = peek_word(descriptor + SPAN_PAGES);
    if (pages == 0 || pages > MAX_PAGES - page || (state.flags & SPAN_IS_FREE) != 0 ||
        class >= heap->classes || (class != 0 && pages != heap->class[class].pages)) {
        return 0;
    }
    struct span span = {.range = {page << GOOGLE_PAGE_SHIFT, (page + pages) << GOOGLE_PAGE_SHIFT},
                        .descriptor = descriptor,
                        .class = class};
    uint64_t bytes = span.range.end - span.range.start;
    span.is_missing = !maps_cover(&heap->image->maps, span.range.start, bytes);
    span.block_bytes = class == 0 && !span.is_missing ? bytes : 0;
    span.is_unsettled = in_flight_has(&heap->flight.far, descriptor, SPAN_BYTES);
    WALK_PUSH(&heap->spans, list, span);
    add_metadata(heap, descriptor);
    return pages;
}

/* `next_page` is the first after the last span, which may reach into the next leaf. */
static bool read_leaf(struct google_heap *heap, uint64_t entry, uint64_t *next_page)
{
    uint64_t leaf = peek_word(entry);
    uint64_t first = (entry - heap->root) / WORD * LEAF_PAGES;
    if (!google_is_metadata(heap, leaf, LEAF_BYTES)) {
        return false;
    }
    add_metadata(heap, leaf);
    add_mapped(heap, &heap->pages, first << GOOGLE_PAGE_SHIFT,
               (uint64_t)LEAF_PAGES << GOOGLE_PAGE_SHIFT);
    for (uint64_t i = max_u64(*next_page, first) - first; i < LEAF_PAGES;) {
        uint64_t descriptor = peek_word(leaf + LEAF_SPANS + i * WORD);
        if (descriptor == 0) {
            i++;
            continue;
        }
        /* The other pages of a span of objects keep their entries after it is freed. */
        uint8_t class = (uint8_t)(peek_word(leaf + align_down(i, WORD)) >> i % WORD * 8);
        uint64_t pages = add_span(heap, descriptor, first + i, class);
        i += max_u64(pages, 1);
        *next_page = first + i;
    }
    return true;
}

/* An Arena begins with the address of its free area. */
static bool is_pool_of_spans(void *context, uint64_t pool)
{
    const struct google_heap *heap = context;
    uint64_t arena = peek_word(pool + POOL_ARENA);
    if (!range_holds(heap->module->range, arena) || arena % WORD != 0 ||
        !probe_can_read(heap->image, pool, POOL_BYTES)) {
        return false;
    }
    uint64_t spare = peek_word(pool + POOL_IN_USE) - heap->spans.list.count;
    return spare + google_slack(heap) <= SPARE_DESCRIPTORS + 2 * google_slack(heap) &&
           peek_word(pool + POOL_IN_USE) <= peek_word(pool + POOL_TOTAL) + google_slack(heap) &&
           probe_can_read(heap->image, arena, WORD) &&
           (peek_word(arena) >> TAG_SHIFT & TAG_MASK) == TAG_METADATA;
}

/* A span's descriptor goes back to the pool just before it leaves the map. */
static void unsettle(struct google_heap *heap, uint64_t descriptor)
{
    for (size_t i = 0; i < heap->spans.list.count; i++) {
        heap->spans.list.items[i].is_unsettled |=
            heap->spans.list.items[i].descriptor == descriptor;
    }
}

bool google_find_spans(struct google_heap *heap, struct error *err)
{
    uint64_t next_page = 0;
    for (size_t i = ARRAY_RANK(&heap->pointers, heap->root - 1);
         i < heap->pointers.count && heap->pointers.items[i] < heap->root + ROOT_BYTES; i++) {
        if (!read_leaf(heap, heap->pointers.items[i], &next_page)) {
            return error_set(err, ERROR_UNSUPPORTED, "a part of its page map cannot be read");
        }
    }
    uint64_t pool = probe_globals(heap->image, heap->module, is_pool_of_spans, heap);
    if (pool == 0) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "the walk found %zu spans, which is not what it counts",
                         heap->spans.list.count);
    }
    unsettle(heap, peek_word(pool + POOL_FREE_LIST));
    add_metadata(heap, align_down(peek_word(peek_word(pool + POOL_ARENA)) - 1, WORD));
    add_metadata(heap, peek_word(google_transfer(heap, 1) + TRANSFER_SLOTS));
    ranges_merge(&heap->pages);
    return true;
}

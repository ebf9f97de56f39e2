/* Reads the spans from TCMalloc_PageMap2, in pagemap.h: a root in the page heap, and leaves with a
 * descriptor for each page. Only a span's first and last entries are sure to be up to date.
 */
#include "common/allocators/tcmalloc/walk.h"

enum {
    ADDRESS_BITS = 48,
    CLASS_CACHE_BYTES = WORD << 16,
    /* PageHeapAllocator, in page_heap_allocator.h, cuts descriptors from chunks. */
    POOL_AREA = 0,
    POOL_AREA_BYTES = 8,
    POOL_FREE_LIST = 16,
    POOL_IN_USE = 24,
    POOL_BYTES = 32,
    CHUNK_BYTES = 128 * 1024,
    SPARE_DESCRIPTORS = 4,
    MAX_LEAVES = 4096 /* each is for 2 GiB */
};

/* A word and two std::set lie between the root and the lists. These are the sizes of a set in
 * libstdc++ and in libc++. */
static const uint64_t set_sizes[] = {48, 24};

struct page_map {
    uint64_t root;
    uint64_t leaves;
    unsigned leaf_bits;
};

static uint64_t leaf_at(const struct tcmalloc *heap, const struct page_map *map, uint64_t index)
{
    uint64_t leaf = index < map->leaves ? peek_word(map->root + index * WORD) : 0;
    bool is_leaf = leaf != 0 && leaf % WORD == 0 &&
                   probe_can_read(heap->image, leaf, (uint64_t)WORD << map->leaf_bits);
    return is_leaf ? leaf : 0;
}

static uint64_t descriptor_at(const struct tcmalloc *heap, const struct page_map *map,
                              uint64_t page)
{
    uint64_t leaf = leaf_at(heap, map, page >> map->leaf_bits);
    return leaf != 0 ? peek_word(leaf + page % (UINT64_C(1) << map->leaf_bits) * WORD) : 0;
}

static void add_span(struct tcmalloc *heap, const struct page_map *map, uint64_t descriptor,
                     uint64_t page)
{
    uint64_t pages = peek_word(descriptor + SPAN_LENGTH);
    uint32_t bits = peek_int(descriptor + SPAN_BITS);
    struct span span = {.range = {page << heap->page_shift, (page + pages) << heap->page_shift},
                        .descriptor = descriptor,
                        .place = bits >> 24 & 3};
    span.class = span.place == SPAN_IN_USE ? bits >> 16 & UINT8_MAX : 0;
    if (pages == 0 || pages >> (ADDRESS_BITS - heap->page_shift) != 0 ||
        descriptor_at(heap, map, page + pages - 1) != descriptor || span.place >= SPAN_PLACES ||
        span.class >= heap->classes ||
        (span.class != 0 && pages != heap->class[span.class].pages)) {
        return;
    }
    /* For a moment, a large block has no pointer but its descriptor. */
    span.is_unsettled =
        in_flight_has(span.class != 0 ? &heap->flight.near : &heap->flight.far, descriptor, 1);
    /* One that is being split or merged may reach into the next. */
    if (heap->spans.list.count > 0 &&
        heap->spans.list.items[heap->spans.list.count - 1].range.end > span.range.start) {
        heap->spans.list.count--;
    }
    WALK_PUSH(&heap->spans, list, span);
}

static void read_leaf(struct tcmalloc *heap, const struct page_map *map, uint64_t leaf,
                      uint64_t first_page)
{
    uint64_t previous = 0;
    uint64_t start = 0;
    for (uint64_t i = 0; i < UINT64_C(1) << map->leaf_bits; i++) {
        uint64_t descriptor = peek_word(leaf + i * WORD);
        if (descriptor != previous) {
            bool can_read =
                descriptor % WORD == 0 && probe_can_read(heap->image, descriptor, SPAN_BYTES);
            start = can_read ? peek_word(descriptor + SPAN_START) : 0;
            previous = descriptor;
        }
        if (start != 0 && start == first_page + i) {
            add_span(heap, map, descriptor, start);
        }
    }
}

/* PackedCache lies before the root. An entry has a page's upper bits, and its class or a mark. */
static bool is_class_cache(const struct tcmalloc *heap, uint64_t cache)
{
    bool fits = probe_can_read(heap->image, cache, CLASS_CACHE_BYTES);
    for (uint64_t at = cache; fits && at < cache + CLASS_CACHE_BYTES; at += WORD) {
        uint64_t entry = peek_word(at);
        fits = entry >> (ADDRESS_BITS - heap->page_shift) == 0 && (uint16_t)entry <= MAX_CLASSES;
    }
    return fits;
}

static bool read_map(struct tcmalloc *heap, uint64_t set_bytes)
{
    unsigned bits = ADDRESS_BITS - heap->page_shift;
    struct page_map map = {.leaf_bits = (bits + 1) / 2, .leaves = UINT64_C(1) << bits / 2};
    map.root = heap->lists - 2 * set_bytes - WORD - map.leaves * WORD;
    if (!probe_can_read(heap->image, map.root, map.leaves * WORD)) {
        return false;
    }
    size_t known_tables = heap->tables.count;
    for (uint64_t i = 0; i < map.leaves; i++) {
        uint64_t leaf = leaf_at(heap, &map, i);
        if (leaf != 0 && heap->tables.count < MAX_LEAVES) {
            WALK_PUSH(heap, tables, (struct range){leaf, leaf + ((uint64_t)WORD << map.leaf_bits)});
            read_leaf(heap, &map, leaf, i << map.leaf_bits);
        }
    }
    if (heap->spans.list.count == 0) {
        heap->tables.count = known_tables;
        return false;
    }
    uint64_t cache = map.root - CLASS_CACHE_BYTES;
    WALK_PUSH(heap, tables,
              (struct range){is_class_cache(heap, cache) ? cache : map.root, heap->stats});
    return true;
}

static bool check_bytes(const struct tcmalloc *heap, struct error *err)
{
    uint64_t bytes[SPAN_PLACES] = {0};
    for (size_t i = 0; i < heap->spans.list.count; i++) {
        const struct span *span = &heap->spans.list.items[i];
        bytes[span->place] += span->range.end - span->range.start;
    }
    uint64_t all = bytes[SPAN_IN_USE] + bytes[SPAN_FREE] + bytes[SPAN_RETURNED];
    /* A span of any size may be out of the map. The central lists still count theirs. */
    if (heap->flight.busy_threads > 0 && all <= peek_word(heap->stats)) {
        return true;
    }
    return tcmalloc_agree("bytes in its page heap", peek_word(heap->stats), all, 0, err) &&
           tcmalloc_agree("bytes of free pages", peek_word(heap->stats + WORD), bytes[SPAN_FREE], 0,
                          err) &&
           tcmalloc_agree("bytes of returned pages", peek_word(heap->stats + 2 * (uint64_t)WORD),
                          bytes[SPAN_RETURNED], 0, err);
}

static bool is_descriptor_pool(void *context, uint64_t pool)
{
    const struct tcmalloc *heap = context;
    if (!probe_can_read(heap->image, pool, POOL_BYTES)) {
        return false;
    }
    uint64_t left = peek_word(pool + POOL_AREA_BYTES);
    uint64_t in_use = peek_int(pool + POOL_IN_USE);
    return left < CHUNK_BYTES && (CHUNK_BYTES - left) % SPAN_BYTES == 0 &&
           in_use >= heap->spans.list.count &&
           in_use - heap->spans.list.count <= SPARE_DESCRIPTORS + 2 * heap->flight.busy_threads &&
           probe_can_read(heap->image, peek_word(pool + POOL_AREA) + left - CHUNK_BYTES,
                          CHUNK_BYTES);
}

/* An unused descriptor still points to what was a free object, and may be a lost block by now. */
static void add_unused_descriptors(struct tcmalloc *heap)
{
    uint64_t pool = probe_globals(heap->image, heap->module, is_descriptor_pool, heap);
    uint64_t descriptor = pool != 0 ? peek_word(pool + POOL_FREE_LIST) : 0;
    uint64_t landmark = 0; /* Brent's way to notice a cycle */
    for (uint64_t count = 1; descriptor % WORD == 0 && descriptor != landmark &&
                             probe_can_read(heap->image, descriptor, SPAN_BYTES);
         count++) {
        WALK_PUSH(heap, tables, (struct range){descriptor, descriptor + SPAN_BYTES});
        landmark = (count & (count - 1)) == 0 ? descriptor : landmark;
        descriptor = peek_word(descriptor);
    }
}

bool tcmalloc_find_spans(struct tcmalloc *heap, struct error *err)
{
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(set_sizes) && !found; i++) {
        found = read_map(heap, set_sizes[i]);
    }
    if (!found) {
        return error_set(err, ERROR_UNSUPPORTED, "its page map has an unknown layout");
    }
    if (!check_bytes(heap, err)) {
        return false;
    }
    add_unused_descriptors(heap);
    size_t kept = 0;
    for (size_t i = 0; i < heap->spans.list.count; i++) {
        struct span span = heap->spans.list.items[i];
        WALK_PUSH(heap, tables, (struct range){span.descriptor, span.descriptor + SPAN_BYTES});
        /* A snapshot lacks what the program has marked MADV_DONTFORK. */
        if (maps_cover(&heap->image->maps, span.range.start, span.range.end - span.range.start)) {
            heap->spans.list.items[kept++] = span;
        }
    }
    if (kept < heap->spans.list.count) {
        probe_note_missing(heap->image, "tcmalloc");
    }
    heap->spans.list.count = kept;
    return true;
}

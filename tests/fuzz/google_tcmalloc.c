/* A made-up heap of Google's tcmalloc, damaged as the input says, under its walker. Debian has no
 * build of it. The heap has each kind of span and of cache, and only its own memory is in the map.
 */
#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#include "common/allocators/google_tcmalloc/walk.h"
#include "common/heap/index.h"
#include "tests/fuzz/support/damage.h"
#include "tests/fuzz/support/fuzz.h"

/* Each has the tag of its kind, and is none of ASan's. */
#define METADATA UINT64_C(0x2c0000000000)
#define PAGES UINT64_C(0x300000000000)
#define GLOBALS UINT64_C(0x340000000000)

/* The globals. */
#define TRANSFER GLOBALS
#define ARENA (TRANSFER + (uint64_t)CLASSES * TRANSFER_BYTES + 512)
#define POOL (ARENA + 64)
#define SLABS (POOL + 64)
#define SHARDS (SLABS + 64)
#define THREAD_CACHES (SHARDS + 64)
#define ROOT (GLOBALS + 64 * KIB)

enum {
    CLASSES = 20,
    SLOTS = 8,
    SLAB_SHIFT = 12,
    LARGE_PAGES = 40,
    SAMPLED_BYTES = 48
};

static const struct range areas[] = {
    {METADATA, METADATA + MIB}, {PAGES, PAGES + MIB}, {GLOBALS, ROOT + ROOT_BYTES + 64 * KIB}};
static const Elf64_Phdr segment = {
    .p_type = PT_LOAD, .p_flags = PF_R | PF_W, .p_memsz = ROOT + ROOT_BYTES + WORD - GLOBALS};

static struct host_threads threads;
static struct image image = {.threads = &threads};
static word_list words;

static uint64_t next_metadata = METADATA;
static uint64_t next_page = PAGES;
static uint64_t leaf;
static uint64_t next_object[CLASSES]; /* that a cache may have */
static uint64_t spans;
static uint64_t blocks;
static uint64_t bytes;

/* The input may change each word that is written. */
static void put_bytes(uint64_t address, uint64_t value, size_t size)
{
    memcpy(peek_pointer(address), &value, size);
    CLAIM(ARRAY_PUSH(&words, (struct word){peek_pointer(align_down(address, WORD)), 0}));
}

static void put(uint64_t address, uint64_t value)
{
    put_bytes(address, value, WORD);
}

static uint64_t take_metadata(uint64_t size, uint64_t alignment)
{
    uint64_t start = align_up(next_metadata, alignment);
    next_metadata = start + size;
    return start;
}

static uint64_t size_of(uint64_t class)
{
    return 16 * class;
}

static uint64_t add_span(uint64_t class, uint64_t pages, struct span_state state, uint64_t contents)
{
    uint64_t span = take_metadata(SPAN_BYTES, WORD);
    uint64_t page = next_page >> GOOGLE_PAGE_SHIFT;
    uint64_t word = 0;
    memcpy(&word, &state, sizeof word);
    put(span + SPAN_STATE, word);
    put(span + SPAN_FIRST_PAGE, page);
    put(span + SPAN_PAGES, pages);
    put(span + SPAN_CONTENTS, contents);
    put_bytes(leaf + page % LEAF_PAGES, class, 1);
    put(leaf + LEAF_SPANS + page % LEAF_PAGES * WORD, span);
    spans++;
    next_page += (pages + 1) * GOOGLE_PAGE_BYTES;
    return page << GOOGLE_PAGE_SHIFT;
}

/* Its span has its first three objects free. */
static void add_class(uint64_t class)
{
    uint64_t cache = TRANSFER + class * TRANSFER_BYTES;
    uint64_t size = size_of(class);
    uint64_t objects = GOOGLE_PAGE_BYTES / size;
    struct span_state state = {.given_out = (uint16_t)(objects - 3)};
    uint64_t start = 0;
    if (objects <= 64) {
        start = add_span(class, 1, state, 7);
    } else {
        state.cached = state.embedded = 1;
        start = add_span(class, 1, state, size / WORD);
        put(start, UINT16_MAX | 2 * size / WORD << 16);
    }
    next_object[class] = start + 3 * size;
    blocks += objects - 3;
    bytes += (objects - 3) * size;
    put(cache + CENTRAL_CLASS, class);
    put(cache + CENTRAL_OBJECT_BYTES, size);
    put(cache + CENTRAL_OBJECTS, objects);
    put(cache + CENTRAL_PAGES, 1);
    put(cache + CENTRAL_FREE_OBJECTS, 3);
    put(cache + CENTRAL_SPANS_TAKEN, 2);
    put(cache + CENTRAL_SPANS_RETURNED, 1);
    put(cache + CENTRAL_LOCK, 0);
}

static uint64_t take_object(uint64_t class)
{
    blocks--;
    bytes -= size_of(class);
    next_object[class] += size_of(class);
    return next_object[class] - size_of(class);
}

static void fill_transfer(uint64_t cache, uint64_t class, uint64_t capacity)
{
    uint64_t slots = take_metadata((uint64_t)SLOTS * WORD, WORD);
    put(slots, take_object(class));
    put(cache + TRANSFER_LOCK, 0);
    put(cache + TRANSFER_USED, 1);
    put(cache + TRANSFER_SLOTS, slots);
    put(capacity, SLOTS);
}

static void add_shard(void)
{
    uint64_t shard = take_metadata(16, WORD);
    uint64_t caches = take_metadata((uint64_t)CLASSES * 128, WORD);
    put(SHARDS, shard);
    put(SHARDS + WORD, 1);
    put(shard, caches);
    for (uint64_t class = 1; class < CLASSES; class ++) {
        put(caches + class * 128 + 40, class);
        fill_transfer(caches + class * 128, class, caches + class * 128 + 56);
    }
}

static void add_slabs(void)
{
    uint64_t start = take_metadata(2 << SLAB_SHIFT, 1 << SLAB_SHIFT);
    uint64_t stopped = take_metadata(64, 64);
    uint64_t begins = take_metadata(CLASSES * sizeof(uint16_t), 64);
    put(SLABS, CLASSES);
    put(SLABS + 8, start | SLAB_SHIFT);
    put(SLABS + 24, stopped);
    put(SLABS + 32, begins);
    put(stopped, 0);
    for (uint64_t slab = start; slab < stopped; slab += 1 << SLAB_SHIFT) {
        for (uint64_t class = 1; class < CLASSES; class ++) {
            uint64_t begin = CLASSES + class * SLOTS;
            uint64_t mark = slab + (begin - 1) * WORD;
            put_bytes(begins + class * sizeof(uint16_t), begin, sizeof(uint16_t));
            put_bytes(slab + class * sizeof(uint32_t), (begin + 1) | (begin + 4) << 16,
                      sizeof(uint32_t));
            put(mark, mark | 1);
            put(mark + WORD, take_object(class));
        }
    }
}

static void add_thread_cache(void)
{
    uint64_t cache = take_metadata(CLASSES * 24 + 48, WORD);
    uint64_t held_bytes = 0;
    put(cache + 16, 1);
    for (uint64_t class = 1; class < CLASSES; class ++) {
        uint64_t head = take_object(class);
        put(head, take_object(class));
        put(peek_word(head), 0);
        put(cache + class * 24, head);
        put(cache + class * 24 + 8, 2);
        put(cache + class * 24 + 16, 4);
        held_bytes += 2 * size_of(class);
    }
    put(cache + (uint64_t)CLASSES * 24, held_bytes);
    put(cache + (uint64_t)CLASSES * 24 + 32, peek_word(THREAD_CACHES));
    put(THREAD_CACHES, cache);
}

static void add_whole_spans(void)
{
    uint64_t sample = take_metadata(640, WORD);
    put(sample + 32, take_object(SAMPLED_BYTES / size_of(1)));
    put(sample + 64, SAMPLED_BYTES);
    put(sample + 624, add_span(0, 1, (struct span_state){.flags = 0x40}, sample));
    add_span(0, LARGE_PAGES, (struct span_state){0}, 0);
    blocks += 2;
    bytes += SAMPLED_BYTES + (uint64_t)LARGE_PAGES * GOOGLE_PAGE_BYTES;
}

static void make_heap(void)
{
    leaf = take_metadata(LEAF_BYTES, WORD);
    put(ROOT + (PAGES >> GOOGLE_PAGE_SHIFT) / LEAF_PAGES * WORD, leaf);
    put(ROOT + ROOT_BYTES, LEAF_BYTES);
    put(TRANSFER + TRANSFER_OWNER, TRANSFER);
    for (uint64_t class = 1; class < CLASSES; class ++) {
        uint64_t cache = TRANSFER + class * TRANSFER_BYTES;
        put(cache + TRANSFER_OWNER, TRANSFER);
        add_class(class);
        fill_transfer(cache, class, cache + TRANSFER_MAX_CAPACITY);
    }
    add_whole_spans();
    add_shard();
    add_slabs();
    add_thread_cache();
    add_thread_cache();
    put(ARENA, next_metadata);
    put(POOL, ARENA);
    put(POOL + 8, 0);
    put(POOL + 16, spans);
    put(POOL + 24, spans);
    for (size_t i = 0; i < words.count; i++) {
        words.items[i].sound = *words.items[i].place;
    }
}

static bool walk(struct block_index *index)
{
    struct error err;
    struct walk_totals totals = {0};
    struct heap_visitor visitor = index_visitor(index);
    enum walk_outcome outcome =
        walker_named(GOOGLE_NAME)->walk(&image, image.modules.items, &visitor, &totals, &err);
    buffer_free(&image.notes);
    if (outcome != WALK_DONE) {
        CLAIM(outcome == WALK_ABSENT || err.code == ERROR_UNSUPPORTED);
        return false;
    }
    CLAIM(index_seal(index, &err) && !index_has_overlap(index));
    /* Blocks that overlapped would not all come back. */
    uint64_t found_bytes = 0;
    struct index_cursor cursor = {0};
    for (struct block_ref block; index_next(index, &cursor, &block);) {
        found_bytes += index_size(index, block);
        CLAIM(block.address % WORD == 0 &&
              maps_cover(&image.maps, block.address, index_size(index, block)));
    }
    CLAIM(found_bytes == index->bytes && found_bytes <= totals.in_use_bytes);
    return true;
}

static void prepare(void)
{
    for (const struct range *area = areas; area < areas + COUNT_OF(areas); area++) {
        void *start = peek_pointer(area->start);
        CLAIM(mmap(start, area->end - area->start, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == start);
        CLAIM(ARRAY_PUSH(&image.maps.list, (struct mapping){.start = area->start,
                                                            .end = area->end,
                                                            .path = "[anon:tcmalloc]",
                                                            .readable = true,
                                                            .writable = true}));
    }
    CLAIM(ARRAY_PUSH(&image.modules, (struct image_module){.range = areas[2],
                                                           .bias = GLOBALS,
                                                           .path = "made-up",
                                                           .headers = &segment,
                                                           .header_count = 1}));
    CLAIM(ARRAY_PUSH(&threads.list, (struct host_thread){.position = POSITION_EXACT}));
    make_heap();
    struct block_index index = {0};
    CLAIM(walk(&index) && index.blocks == blocks && index.bytes == bytes && index.held.count == 0);
    free_index(&index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (words.count == 0) {
        prepare();
    }
    /* With a busy thread, the walker checks the least. */
    threads.list.items[0].position = size % 4 == 0 ? POSITION_EXACT : POSITION_UNKNOWN;
    damage_words(&words, data, size);
    struct block_index index = {0};
    walk(&index);
    free_index(&index);
    restore_words(&words);
    return 0;
}

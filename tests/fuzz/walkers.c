/* The real heaps of tcmalloc and of musl's malloc, damaged as the input says, under their walkers.
 * ASan serves malloc(), so nothing else uses them.
 */
#include <dlfcn.h>
#include <sanitizer/lsan_interface.h>

#include "common/allocators/walker.h"
#include "common/heap/index.h"
#include "common/heap/modules.h"
#include "common/heap/pages.h"
#include "tests/fuzz/support/damage.h"
#include "tests/fuzz/support/fuzz.h"

enum {
    BLOCKS = 384,
    WORD = sizeof(uint64_t)
};

static struct subject {
    const char *walker;
    const char *library;
    const char *allocate;
    const char *release;
    struct image image;
    const struct image_module *module;
    void *blocks[BLOCKS];
    word_list words;
} subjects[] = {
    {"tcmalloc", "libtcmalloc_minimal.so.4", "tc_malloc", "tc_free"},
    {"musl", "libmallocng.so", "musl_malloc", "musl_free"},
};

static struct host_threads threads;

/* Returns an address in the allocator's module. */
static uint64_t fill_heap(struct subject *subject)
{
    static const size_t sizes[] = {8, 48, 48, 200, 3000, 200, 48, 48};
    __lsan_disable(); /* tcmalloc loses an object as it starts */
    void *library = dlopen(subject->library, RTLD_NOW | RTLD_LOCAL);
    __lsan_enable();
    CLAIM(library != NULL);
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(library, subject->allocate);
    void (*release)(void *) = (void (*)(void *))dlsym(library, subject->release);
    for (size_t i = 0; i < BLOCKS; i++) {
        subject->blocks[i] = allocate(i < 8 ? 20000 + i * 90000 : sizes[i % COUNT_OF(sizes)]);
    }
    for (size_t i = 0; i < BLOCKS; i += 3) {
        release(subject->blocks[i]);
    }
    return (uintptr_t)allocate;
}

/* Nearly all is zero, or in long runs of one value. Only a word where that changes is tried. */
static void list_words(struct subject *subject, struct range area)
{
    struct pages pages;
    pages_open(&pages, true);
    for (struct range run; pages_next_run(&pages, &area, MIB, &run);) {
        for (uint64_t at = run.start; at + WORD < run.end; at += WORD) {
            if (peek_word(at) != peek_word(at + WORD) &&
                maps_find(&subject->image.maps, at)->writable) {
                CLAIM(ARRAY_PUSH(&subject->words, (struct word){peek_pointer(at), peek_word(at)}));
            }
        }
    }
    pages_close(&pages);
}

/* A damaged pointer may lead the walker to any memory in the map, and ASan objects to its own. */
static void keep_mappings(struct image *image, const range_list *areas)
{
    size_t kept = 0;
    for (size_t i = 0; i < image->maps.list.count; i++) {
        struct mapping mapping = image->maps.list.items[i];
        struct range needed = {UINT64_MAX, 0};
        for (const struct range *area = areas->items; area < areas->items + areas->count; area++) {
            if (area->start < mapping.end && mapping.start < area->end) {
                needed = (struct range){min_u64(needed.start, area->start),
                                        max_u64(needed.end, area->end)};
            }
        }
        mapping.start = max_u64(mapping.start, needed.start);
        mapping.end = min_u64(mapping.end, needed.end);
        if (mapping.start < mapping.end) {
            image->maps.list.items[kept++] = mapping;
        }
    }
    image->maps.list.count = kept;
}

static bool walk(struct subject *subject, struct block_index *index)
{
    struct error err;
    struct walk_totals totals = {0};
    struct heap_visitor visitor = index_visitor(index);
    enum walk_outcome outcome =
        walker_named(subject->walker)
            ->walk(&subject->image, subject->module, &visitor, &totals, &err);
    buffer_free(&subject->image.notes);
    if (outcome != WALK_DONE) {
        CLAIM(outcome == WALK_ABSENT || err.code == ERROR_UNSUPPORTED);
        return false;
    }
    CLAIM(index_seal(index, &err) && index->bytes == totals.in_use_bytes);
    /* Blocks that overlapped would not all come back. */
    uint64_t bytes = 0;
    struct index_cursor cursor = {0};
    for (struct block_ref block; index_next(index, &cursor, &block);) {
        bytes += index_size(index, block);
        CLAIM(block.address % WORD == 0 &&
              maps_cover(&subject->image.maps, block.address, index_size(index, block)));
    }
    CLAIM(bytes == index->bytes);
    return true;
}

/* Its shadow and its heap, on x86-64. */
static bool is_asans(uint64_t address)
{
    return address < UINT64_C(0x10007fff8000) || address >> 44 == 6;
}

static void prepare(struct subject *subject)
{
    struct error err;
    struct image *image = &subject->image;
    uint64_t code = fill_heap(subject);
    CLAIM(image_read(image, &threads, &err));
    /* The search for ended threads would read ASan's memory, from the loader and by the map. */
    image->modules.items[0] = *image_find_module(image, code);
    image->modules.count = 1;
    subject->module = image->modules.items;
    for (size_t i = 0; i < image->maps.list.count; i++) {
        struct mapping *mapping = &image->maps.list.items[i];
        mapping->path = "named";
        mapping->readable = mapping->readable && !is_asans(mapping->start);
    }
    struct block_index index = {0};
    CLAIM(walk(subject, &index) && index.blocks >= BLOCKS - BLOCKS / 3);
    range_list areas = {0};
    for (size_t i = 0; i < index.owned.count; i++) {
        CLAIM(ARRAY_PUSH(&areas, index.owned.items[i]));
    }
    free_index(&index);
    for (size_t i = 0; i < subject->module->header_count; i++) {
        CLAIM(ARRAY_PUSH(&areas, modules_data(subject->module, i)));
    }
    ranges_merge(&areas);
    for (size_t i = 0; i < areas.count; i++) {
        list_words(subject, areas.items[i]);
    }
    CLAIM(subject->words.count <= UINT16_MAX);
    keep_mappings(image, &areas);
    ARRAY_FREE(&areas);
    index = (struct block_index){0};
    CLAIM(walk(subject, &index));
    free_index(&index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (threads.list.count == 0) {
        /* With a busy thread, the walkers check the least. */
        CLAIM(ARRAY_PUSH(&threads.list, (struct host_thread){.position = POSITION_UNKNOWN}));
        for (size_t i = 0; i < COUNT_OF(subjects); i++) {
            prepare(&subjects[i]);
        }
    }
    /* tcmalloc's walk reads megabytes of tables, so it gets fewer turns. */
    struct subject *subject = &subjects[size % 4 != 0];
    damage_words(&subject->words, data, size);
    struct block_index index = {0};
    walk(subject, &index);
    free_index(&index);
    restore_words(&subject->words);
    return 0;
}

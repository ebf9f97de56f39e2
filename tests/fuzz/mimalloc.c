/* mimalloc's real tables and free lists, damaged as the input says, under the walker. ASan serves
 * malloc(), so nothing else uses that heap. $MIMALLOC_LIBRARY names another version.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "common/allocators/mimalloc/walk.h"
#include "common/allocators/walker.h"
#include "common/heap/index.h"
#include "common/heap/modules.h"
#include "common/heap/pages.h"
#include "tests/fuzz/support/damage.h"
#include "tests/fuzz/support/fuzz.h"

enum {
    BLOCKS = 96
};

static struct image image;
static struct host_threads threads;
static const struct image_module *module;
static void *blocks[BLOCKS];
static range_list areas;
static word_list words;

/* Returns an address in mimalloc's module. */
static uint64_t fill_heap(void)
{
    static const size_t sizes[] = {8, 48, 48, 200, 3000, 20000, 48, 300000};
    const char *path = getenv("MIMALLOC_LIBRARY");
    void *library = dlopen(path != NULL ? path : "libmimalloc.so.2", RTLD_NOW | RTLD_LOCAL);
    CLAIM(library != NULL);
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(library, "mi_malloc");
    void (*release)(void *) = (void (*)(void *))dlsym(library, "mi_free");
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = allocate(i == 1 ? 40 * MIB : sizes[i % COUNT_OF(sizes)]);
    }
    for (size_t i = 0; i < BLOCKS; i += 3) {
        release(blocks[i]);
    }
    return (uintptr_t)allocate;
}

/* Nearly all is zero. Of that, only a word next to a used one is worth a try. */
static void list_words(struct range area)
{
    struct pages pages;
    struct range run;
    pages_open(&pages, true);
    while (pages_next_run(&pages, &area, MIB, &run)) {
        for (uint64_t at = run.start;
             maps_find(&image.maps, at)->writable && at + MI_WORD < run.end; at += MI_WORD) {
            if (peek_word(at) != 0 || peek_word(at + MI_WORD) != 0) {
                CLAIM(ARRAY_PUSH(&words, (struct word){peek_pointer(at), peek_word(at)}));
            }
        }
    }
    pages_close(&pages);
}

/* A damaged pointer may lead the walker to any readable memory, and ASan objects to its own. */
static void hide_mappings(bool (*is_needed)(const struct mapping *mapping))
{
    size_t kept = 0;
    for (size_t i = 0; i < image.maps.list.count; i++) {
        if (is_needed(&image.maps.list.items[i])) {
            image.maps.list.items[kept++] = image.maps.list.items[i];
        }
    }
    image.maps.list.count = kept;
}

static bool is_no_shadow(const struct mapping *mapping)
{
    return mapping->start > UINT64_C(0x10007fff8000);
}

static bool is_mimallocs(const struct mapping *mapping)
{
    bool overlaps = range_holds(module->range, mapping->start);
    for (size_t i = 0; i < areas.count; i++) {
        overlaps |= areas.items[i].start < mapping->end && mapping->start < areas.items[i].end;
    }
    return overlaps;
}

static bool walk(struct block_index *index)
{
    struct error err;
    struct walk_totals totals = {0};
    struct heap_visitor visitor = index_visitor(index);
    enum walk_outcome outcome =
        walker_named("mimalloc")->walk(&image, module, &visitor, &totals, &err);
    buffer_free(&image.notes);
    if (outcome != WALK_DONE) {
        CLAIM(index->owned.count == 0 && (outcome == WALK_ABSENT || err.code == ERROR_UNSUPPORTED));
        return false;
    }
    CLAIM(index_seal(index, &err) && index->bytes == totals.in_use_bytes);
    for (size_t i = 0; i < BLOCKS; i++) {
        struct block_ref block;
        CLAIM(!index_find(index, (uintptr_t)blocks[i], &block) ||
              (block.address % MI_WORD == 0 &&
               maps_cover(&image.maps, block.address, index_size(index, block))));
    }
    return true;
}

static void prepare(void)
{
    struct error err;
    uint64_t code = fill_heap();
    CLAIM(ARRAY_PUSH(&threads.list, (struct host_thread){.position = POSITION_UNKNOWN}));
    CLAIM(image_read(&image, &threads, &err));
    module = image_find_module(&image, code);
    hide_mappings(is_no_shadow);
    struct block_index index = {0};
    CLAIM(walk(&index) && index.blocks == BLOCKS - BLOCKS / 3);
    for (size_t i = 0; i < index.owned.count; i++) {
        CLAIM(ARRAY_PUSH(&areas, index.owned.items[i]));
        list_words(index.owned.items[i]);
    }
    free_index(&index);
    for (size_t i = 0; i < module->header_count; i++) {
        list_words(modules_data(module, i));
    }
    CLAIM(words.count <= UINT16_MAX);
    hide_mappings(is_mimallocs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (words.count == 0) {
        prepare();
    }
    damage_words(&words, data, size);
    struct block_index index = {0};
    walk(&index);
    free_index(&index);
    restore_words(&words);
    return 0;
}

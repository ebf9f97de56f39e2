/* jemalloc's real metadata and caches, damaged as the input says, under the walker. ASan serves
 * malloc(), so nothing else uses that heap.
 */
#include <jemalloc/jemalloc.h>
#include <link.h>
#include <pthread.h>

#include "agent/allocators/jemalloc/control.h"
#include "common/allocators/jemalloc/walk.h"
#include "common/allocators/walker.h"
#include "common/heap/index.h"
#include "tests/fuzz/support/damage.h"
#include "tests/fuzz/support/fuzz.h"

enum {
    BLOCKS = 96
};

static struct copy copy = {.state = COPY_CALLABLE, .functions = {(copy_function *)mallctl}};
static struct image image;
static struct host_threads threads;
static void *blocks[BLOCKS];
static ARRAY(struct range) areas;
static word_list words;

/* Leaves slabs, large and lone blocks, free extents, and blocks in two kinds of cache. */
static void fill_heap(void)
{
    static const size_t sizes[] = {8, 48, 48, 200, 3000, 20000, 48, 300000};
    int second = MALLOCX_ARENA(GET_COUNT(&copy, "arenas.create")) |
                 MALLOCX_TCACHE(GET_COUNT(&copy, "tcache.create"));
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = mallocx(sizes[i % COUNT_OF(sizes)], i < BLOCKS / 2 ? 0 : second);
    }
    for (size_t i = 0; i < BLOCKS; i += 3) {
        dallocx(blocks[i], i < BLOCKS / 2 ? 0 : second);
    }
}

static void add_area(struct range range)
{
    CLAIM(ARRAY_PUSH(&areas, range));
}

/* A thread's state ends with jemalloc's thread-local block. The sanitizer's own block follows. */
static int end_with_tls_block(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct range *state = context;
    uintptr_t start = (uintptr_t)module->dlpi_tls_data;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        struct range block = {start, start + module->dlpi_phdr[i].p_memsz};
        if (module->dlpi_phdr[i].p_type == PT_TLS && range_holds(block, state->start)) {
            state->end = block.end;
            return 1;
        }
    }
    return 0;
}

/* Nearly all of the metadata is zero. Of that, only a word next to a used one is worth a try. */
static void list_words(struct range area)
{
    for (uint64_t at = area.start; at + WORD < area.end; at += WORD) {
        if (peek_word(at) != 0 || peek_word(at + WORD) != 0) {
            CLAIM(ARRAY_PUSH(&words, (struct word){peek_pointer(at), peek_word(at)}));
        }
    }
}

/* A damaged pointer may lead the walker to any readable memory, and ASan objects to its own. */
static void hide_other_mappings(void)
{
    const struct image_module *module = image_find_module(&image, (uintptr_t)mallctl);
    for (size_t i = 0; i < image.maps.list.count; i++) {
        struct mapping *mapping = &image.maps.list.items[i];
        bool is_needed = range_holds(module->range, mapping->start);
        for (size_t j = 0; j < areas.count; j++) {
            is_needed |= areas.items[j].start < mapping->end && mapping->start < areas.items[j].end;
        }
        mapping->readable = mapping->readable && is_needed;
    }
}

/* With `searches`, it goes as for a copy that cannot be asked. */
static bool walk(struct block_index *index, bool searches)
{
    struct error err;
    struct walk_totals totals = {0};
    struct heap_visitor visitor = index_visitor(index);
    const struct image_module *module = image_find_module(&image, (uintptr_t)mallctl);
    bool ok = searches ? walker_named("jemalloc")->walk(&image, module, &visitor, &totals, &err) ==
                             WALK_DONE
                       : jemalloc_walk_prepared(&image, &visitor, &totals, &err);
    ok = ok && index_seal(index, &err);
    CLAIM(ok || err.code == ERROR_UNSUPPORTED);
    CLAIM(!ok || index->bytes <= totals.in_use_bytes);
    for (size_t i = 0; ok && i < BLOCKS; i++) {
        struct block_ref block;
        CLAIM(!index_find(index, (uintptr_t)blocks[i], &block) ||
              (block.address % WORD == 0 &&
               maps_cover(&image.maps, block.address, index_size(index, block))));
    }
    buffer_free(&image.notes);
    return ok;
}

static void prepare(void)
{
    struct error err;
    fill_heap();
    struct range state = {.start = GET_POINTER(&copy, "thread.allocatedp")};
    CLAIM(dl_iterate_phdr(end_with_tls_block, &state) == 1);
    copy.base = (uintptr_t)mallctl;
    jemalloc_prepare_walk(&copy.allocator);
    CLAIM(ARRAY_PUSH(&threads.list,
                     (struct host_thread){.pointer = pthread_self(), .position = POSITION_EXACT}));
    /* With a busy thread the walker checks the least, and does not call the damaged jemalloc. */
    CLAIM(ARRAY_PUSH(&threads.list, (struct host_thread){.position = POSITION_UNKNOWN}));
    CLAIM(image_read(&image, &threads, &err));
    /* The search for ended threads would read ASan's shadow. It alone asks for this. */
    for (size_t i = 0; i < image.maps.list.count; i++) {
        image.maps.list.items[i].writable = false;
    }
    struct block_index index = {0};
    CLAIM(walk(&index, false) && index.blocks == BLOCKS - BLOCKS / 3);
    add_area(state);
    for (size_t i = 0; i < index.owned.count; i++) {
        add_area(index.owned.items[i]);
    }
    free_index(&index);
    for (size_t i = 0; i < areas.count; i++) {
        list_words(areas.items[i]);
    }
    CLAIM(words.count <= UINT16_MAX);
    hide_other_mappings();
    index = (struct block_index){0};
    CLAIM(walk(&index, true) && index.blocks == BLOCKS - BLOCKS / 3);
    free_index(&index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (words.count == 0) {
        prepare();
    }
    threads.list.items[0].position = size % 2 == 0 ? POSITION_EXACT : POSITION_UNKNOWN;
    bool searches = size % 4 >= 2;
    damage_words(&words, data, size);
    struct block_index index = {0};
    walk(&index, searches);
    free_index(&index);
    restore_words(&words);
    return 0;
}

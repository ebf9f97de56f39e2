/* A real interpreter's pools and objects, damaged as the input says, under the walker, the reader
 * of objects and the marking. All its memory lies in one area, whose lower half stands for
 * malloc()'s.
 */
#include <dlfcn.h>
#include <sys/mman.h>

#include "common/heap/modules.h"
#include "common/runtimes/python/build.h"
#include "common/runtimes/python/python.h"
#include "tests/fuzz/support/damage.h"
#include "tests/fuzz/support/fuzz.h"

enum {
    WORD = sizeof(uint64_t),
    HALF_BYTES = 16 << 20,
    ALIGNMENT_SHIFT = 4,
    MOST_BLOCKS = 1 << 16,
    /* Of the large blocks and of the pools, only the first words are worth damage. */
    HEAD_BYTES = 320,
    POOL_BYTES = 16384
};

/* Its thread stays in a function with local variables. */
static const char program[] = "import _collections, _thread, _weakref\n"
                              "class Slots: __slots__ = 'a', 'b'\n"
                              "class Plain: pass\n"
                              "def make(number):\n"
                              "    plain, slots = Plain(), Slots()\n"
                              "    plain.größe = slots.a = {number: [str(number), 1.5]}\n"
                              "    plain.cycle = plain\n"
                              "    if number % 2: vars(plain)\n"
                              "    return plain, slots, set(range(number)), bytearray(number), "
                              "_collections.deque([slots] * number), _weakref.ref(plain)\n"
                              "def wait(local):\n"
                              "    started.release()\n"
                              "    never.acquire()\n"
                              "KEPT = [make(number) for number in range(0, 99, 7)][1:]\n"
                              "started, never = _thread.allocate_lock(), _thread.allocate_lock()\n"
                              "started.acquire(), never.acquire()\n"
                              "id = _thread.start_new_thread(wait, (make(3),))\n"
                              "started.acquire()\n";

static char *area;
static struct range blocks[MOST_BLOCKS]; /* a freed one is empty */
static size_t block_count;
static size_t arena_bytes;
static struct host_threads threads;
static struct image image;
static word_list words;

static void *raw_malloc(void *context, size_t size)
{
    static size_t used;
    (void)context;
    size = align_up(max_u64(size, 1), 1 << ALIGNMENT_SHIFT);
    CLAIM(block_count < MOST_BLOCKS && used + size <= HALF_BYTES);
    blocks[block_count++] = (struct range){(uintptr_t)area + used, (uintptr_t)area + used + size};
    used += size;
    return area + used - size;
}

static void *raw_calloc(void *context, size_t count, size_t size)
{
    return raw_malloc(context, count * size);
}

static struct range *block_at(void *address)
{
    return &blocks[array_rank(blocks, block_count, sizeof *blocks, (uintptr_t)address) - 1];
}

static void raw_free(void *context, void *address)
{
    (void)context;
    if (address != NULL) {
        block_at(address)->end = (uintptr_t)address;
    }
}

static void *raw_realloc(void *context, void *old, size_t size)
{
    void *fresh = raw_malloc(context, size);
    if (old != NULL) {
        memcpy(fresh, old, min_u64(size, block_at(old)->end - (uintptr_t)old));
    }
    raw_free(context, old);
    return fresh;
}

static void *arena_alloc(void *context, size_t size)
{
    (void)context;
    arena_bytes += size;
    CLAIM(arena_bytes <= HALF_BYTES);
    return area + HALF_BYTES + arena_bytes - size;
}

static void arena_free(void *context, void *address, size_t size)
{
    (void)context;
    (void)address;
    (void)size;
}

#define CALL(library, name, result, ...) ((result(*)(__VA_ARGS__))dlsym(library, name))

/* Returns an address in the interpreter's module. */
static uint64_t start_python(void)
{
    area = mmap(NULL, 2 * (size_t)HALF_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
    void *library = dlopen("libpython3.11.so.1.0", RTLD_NOW | RTLD_GLOBAL);
    CLAIM(area != MAP_FAILED && library != NULL);
    void *raw[] = {NULL, (void *)raw_malloc, (void *)raw_calloc, (void *)raw_realloc,
                   (void *)raw_free};
    void *arenas[] = {NULL, (void *)arena_alloc, (void *)arena_free};
    CALL(library, "PyMem_SetAllocator", void, int, void *)(0, (void *)raw);
    CALL(library, "PyObject_SetArenaAllocator", void, void *)((void *)arenas);
    *(int *)dlsym(library, "Py_NoSiteFlag") = 1;
    *(int *)dlsym(library, "Py_IsolatedFlag") = 1;
    CALL(library, "Py_InitializeEx", void, int)(0);
    CLAIM(CALL(library, "PyRun_SimpleString", int, const char *)(program) == 0);
    void *module = CALL(library, "PyImport_AddModule", void *, const char *)("__main__");
    void *id = CALL(library, "PyObject_GetAttrString", void *, void *, const char *)(module, "id");
    CLAIM(ARRAY_PUSH(&threads.list, (struct host_thread){.pointer = CALL(library, "PyLong_AsSize_t",
                                                                         size_t, void *)(id)}));
    return (uintptr_t)dlsym(library, "PyType_Type");
}

static void list_raw_blocks(struct heap *heap)
{
    struct heap_visitor visitor = index_visitor(&heap->index);
    struct range half = {(uintptr_t)area, blocks[block_count - 1].start + MIB};
    visitor.region(visitor.context, half, half.start, ALIGNMENT_SHIFT, 0);
    for (size_t i = 0; i < block_count; i++) {
        if (blocks[i].start < blocks[i].end) {
            visitor.block(visitor.context, blocks[i].start, blocks[i].end - blocks[i].start);
        }
    }
}

static bool load(struct heap *heap)
{
    struct error err;
    struct walk_totals totals = {0};
    heap_open(heap, &image, "raw");
    heap->is_complete = true;
    heap->coverage.listed_count = 1;
    list_raw_blocks(heap);
    uint64_t raw_bytes = heap->index.bytes;
    struct heap_visitor visitor = index_visitor(&heap->index);
    if (python_walker("pymalloc")->walk(&image, image.modules.items, &visitor, &totals, &err) !=
            WALK_DONE ||
        index_has_overlap(&heap->index)) {
        return false;
    }
    CLAIM(index_seal(&heap->index, &err) && heap->index.bytes == raw_bytes + totals.in_use_bytes);
    for (size_t i = 0; i < image.modules.items->header_count; i++) {
        CLAIM(ARRAY_PUSH(&heap->roots,
                         (struct root_range){modules_data(image.modules.items, i), ROOT_GLOBAL}));
    }
    CLAIM(python_read_objects(heap, &err) && heap_mark(heap, &err));
    return true;
}

static void unload(struct heap *heap)
{
    layouts_free(heap->layouts);
    free_index(&heap->index);
    ARRAY_FREE(&heap->roots);
    id_map_free(&heap->borrowed);
    memory_free(heap->leaders);
    memory_free(heap->held_by_links);
    memory_free(heap->inexact);
    pages_close(&heap->pages);
    buffer_free(&image.notes);
}

static void add_words(uint64_t start, uint64_t size)
{
    for (uint64_t at = start; at < start + size && words.count < UINT16_MAX; at += WORD) {
        CLAIM(ARRAY_PUSH(&words, (struct word){peek_pointer(at), peek_word(at)}));
    }
}

/* A few blocks of each type, and the head of each pool. */
static void list_words(struct heap *heap)
{
    struct id_map taken = {0};
    for (uint64_t pool = align_up((uintptr_t)area + HALF_BYTES, POOL_BYTES);
         pool < (uintptr_t)area + HALF_BYTES + arena_bytes; pool += POOL_BYTES) {
        add_words(pool, UINT64_C(6) * WORD);
    }
    const struct layouts *layouts = heap->layouts;
    struct block_ref block;
    for (struct index_cursor cursor = {0};
         layouts != NULL && index_next(&heap->index, &cursor, &block);) {
        uint64_t size = index_size(&heap->index, block);
        uint32_t type = layouts_of(layouts, block)->type;
        uint64_t *count = id_map_slot(&taken, (type != 0 ? type : size << 32) + 1);
        if (++*count <= 4) {
            add_words(block.address, min_u64(size, HEAD_BYTES));
        }
    }
    id_map_free(&taken);
}

/* A damaged pointer may lead to any memory in the map, and ASan objects to its own. */
static void prepare(void)
{
    struct error err;
    uint64_t inside = start_python();
    CLAIM(image_read(&image, &threads, &err));
    image.modules.items[0] = *image_find_module(&image, inside);
    image.modules.count = 1;
    /* The newest thread's stack has the pointer to its innermost frame. */
    struct python_build build;
    CLAIM(python_identify(&build, &image, image.modules.items, &err));
    uint64_t state = python_first_thread(&build, python_first_interpreter(&build));
    uint64_t frame =
        python_word(&build, state + build.offsets->thread_frame) + build.offsets->cframe_frame;
    const struct range areas[] = {image.modules.items[0].range,
                                  {frame, frame + WORD},
                                  {(uintptr_t)area, (uintptr_t)area + 2 * (size_t)HALF_BYTES}};
    for (size_t i = 0; i < image.maps.list.count; i++) {
        struct mapping *mapping = &image.maps.list.items[i];
        struct range kept = {UINT64_MAX, 0};
        for (const struct range *one = areas; one < areas + COUNT_OF(areas); one++) {
            if (one->start < mapping->end && mapping->start < one->end) {
                kept = (struct range){min_u64(kept.start, one->start), max_u64(kept.end, one->end)};
            }
        }
        mapping->readable = mapping->readable && kept.start < kept.end;
        mapping->start = mapping->readable ? max_u64(mapping->start, kept.start) : mapping->start;
        mapping->end = mapping->readable ? min_u64(mapping->end, kept.end) : mapping->end;
    }
    struct heap heap;
    CLAIM(load(&heap) && heap.layouts != NULL);
    bool has_local = false;
    for (size_t i = 0; i < heap.roots.count; i++) {
        const char *name = heap.roots.items[i].name;
        has_local = has_local || (name != NULL && strcmp(name, "wait(): local") == 0);
    }
    CLAIM(has_local);
    list_words(&heap);
    unload(&heap);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (area == NULL) {
        prepare();
    }
    struct heap heap;
    damage_words(&words, data, size);
    load(&heap);
    unload(&heap);
    restore_words(&words);
    return 0;
}

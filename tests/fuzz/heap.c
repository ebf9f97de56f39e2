/* glibc's real heap, damaged as the input says, under the walker and the readers that run in a
 * live host. ASan serves malloc(), so nothing else uses that heap.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/allocators/glibc/live.h"
#include "common/heap/dead_threads.h"
#include "common/heap/index.h"
#include "tests/fuzz/support/fuzz.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__libc_malloc(size_t size);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum {
    BLOCKS = 96,
    /* The start of each area, where its blocks and the header of its top are. */
    AREA_WORDS = 4096,
    AREAS = 3
};

struct __attribute__((packed)) edit {
    uint16_t word;
    uint8_t kind;
    uint64_t value;
};

extern const struct allocator allocator_libc;

static struct image process;
static struct host_threads threads;
static uint64_t *areas[AREAS];
static uint64_t sound[AREAS][AREA_WORDS];
static uint64_t arena_lock_word;

/* Leaves chunks in the thread's cache, and in fast, small, large and unsorted bins. */
static void *fill_arena(void *area)
{
    static const size_t sizes[] = {24, 24, 72, 200, 200, 24, 200, 1200};
    void *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = __libc_malloc(sizes[i % COUNT_OF(sizes)]);
    }
    for (size_t i = 0; i < BLOCKS; i++) {
        if (i % 8 != 2 && i % 8 != 5 && i % 16 != 4 && i % 24 != 7) {
            __libc_free(blocks[i]);
        }
        if (i == BLOCKS / 2) {
            __libc_malloc(3000);
        }
    }
    *(uint64_t **)area = peek_pointer(align_down((uintptr_t)blocks[0], 4096));
    return NULL;
}

/* The walker must not read ASan's memory, with which the kernel merges our mapped block. */
static void hide_other_mappings(void)
{
    uint64_t mapped = (uintptr_t)areas[2];
    for (size_t i = 0; i < process.maps.list.count; i++) {
        struct mapping *mapping = &process.maps.list.items[i];
        struct range range = {mapping->start, mapping->end};
        if (range_holds(range, mapped)) {
            mapping->start = mapped;
            mapping->end = mapped + chunk_size(mapped);
        } else if (!range_holds(range, (uintptr_t)areas[0]) &&
                   !range_holds(range, (uintptr_t)areas[1])) {
            mapping->path = "/other";
            mapping->inode = 1;
        }
    }
}

/* Takes the place of the real one, whose search leaves the heap and would end in ASan's memory. */
void dead_threads_each(const struct image *image,
                       void (*visit)(void *context, const struct dead_thread *thread),
                       void *context)
{
    (void)image;
    (void)visit;
    (void)context;
}

static void prepare(void)
{
    struct error err;
    pthread_t thread;
    fill_arena(&areas[0]);
    CLAIM(pthread_create(&thread, NULL, fill_arena, &areas[1]) == 0);
    pthread_join(thread, NULL);
    areas[2] = (uint64_t *)__libc_malloc(256 * KIB) - 2;
    glibc_locate_libc();
    CLAIM(glibc_layout(&err) != NULL);
    arena_lock_word = areas[1][0];
    CLAIM(ARRAY_PUSH(&threads.list, (struct host_thread){.pointer = pthread_self()}));
    CLAIM(image_read(&process, &threads, &err));
    hide_other_mappings();
    for (size_t i = 0; i < AREAS; i++) {
        memcpy(sound[i], areas[i], sizeof sound[i]);
    }
}

static uint64_t *word_at(uint64_t number)
{
    return &areas[number / AREA_WORDS % AREAS][number % AREA_WORDS];
}

static void damage(struct edit edit)
{
    uint64_t *word = word_at(edit.word);
    uint64_t pointer = (uintptr_t)word_at((uint16_t)edit.value);
    const uint64_t values[] = {edit.value,
                               (uint16_t)edit.value,
                               *word + (uint64_t)(int16_t)edit.value,
                               *word ^ UINT64_C(1) << edit.value % 64,
                               *word_at((uint16_t)edit.value),
                               pointer,
                               pointer ^ (uintptr_t)word >> 12};
    /* A lock that seems held costs two seconds, and has a test of its own. */
    if ((uintptr_t)word != arena_lock_word) {
        *word = values[edit.kind % COUNT_OF(values)];
    }
}

static bool read_live(void)
{
    struct error err;
    struct heap_stats stats = {0};
    bool ok = allocator_read_stats(&allocator_libc, &stats, &err);
    CLAIM(ok ? stats.free_bytes <= stats.system_bytes : err.code == ERROR_CORRUPT_HEAP);
    allocator_free_stats(&stats);
    struct heap_survey survey = {0};
    struct heap_scan scan = {.for_survey = true};
    ok = glibc_scan(&scan, UINT64_MAX, &err) && glibc_survey(&scan, &process.maps, &survey, &err) &&
         ok;
    glibc_end_scan(&scan);
    ARRAY_FREE(&survey.areas);
    return ok;
}

static bool walk(void)
{
    struct error err;
    struct block_index index = {0};
    struct walk_totals totals = {0};
    struct heap_visitor visitor = index_visitor(&index);
    bool ok = glibc_walk(&process, &visitor, &totals, &err) && index_seal(&index, &err);
    CLAIM(!ok || index.bytes < MIB);
    for (uint64_t i = 0; ok && i < (uint64_t)AREAS * AREA_WORDS; i += 7) {
        struct block_ref block;
        CLAIM(!index_find(&index, (uintptr_t)word_at(i), &block) ||
              maps_cover(&process.maps, block.address, index_size(&index, block)));
    }
    ARRAY_FREE(&index.regions);
    ARRAY_FREE(&index.cells);
    ARRAY_FREE(&index.owned);
    ARRAY_FREE(&index.by_cell);
    ARRAY_FREE(&index.held);
    ARRAY_FREE(&index.parts);
    ARRAY_FREE(&index.traits);
    buffer_free(&process.notes);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (areas[0] == NULL) {
        prepare();
        CLAIM(read_live() && walk());
    }
    for (struct edit edit; size >= sizeof edit; data += sizeof edit, size -= sizeof edit) {
        memcpy(&edit, data, sizeof edit);
        damage(edit);
    }
    read_live();
    walk();
    for (size_t i = 0; i < AREAS; i++) {
        memcpy(areas[i], sound[i], sizeof sound[i]);
    }
    return 0;
}

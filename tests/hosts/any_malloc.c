/* A host for any allocator. It reads that allocator's figures for itself.
 *
 *   fill      allocates 64 MiB in blocks of 4 KiB, and writes to them
 *   drop      frees all but the first eighth
 *   thin      allocates 64 MiB in blocks of 512 bytes, and keeps every fourth
 *   visit     a thread does "fill" and "drop", and ends
 *   second    "fill" and "drop" with the second allocator
 * Each line, these or any other, is answered with the figures, as JSON.
 */

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>

#include "tests/hosts/host.h"

enum {
    HEAP_BYTES = 64 << 20,
    LARGE = 4096,
    SMALL = 512
};

static void *blocks[HEAP_BYTES / SMALL];
static void *(*allocate)(size_t);
static void (*release)(void *);
static int (*jemalloc_control)(const char *, void *, size_t *, void *, size_t);
static int (*tcmalloc_property)(const char *, size_t *);
static void (*mimalloc_info)(size_t *, size_t *, size_t *, size_t *, size_t *, size_t *, size_t *,
                             size_t *);

static void fill(size_t size)
{
    for (size_t i = 0; i < HEAP_BYTES / size; i++) {
        blocks[i] = host_keep(memset(allocate(size), 1, size));
    }
}

/* The last block stays, or glibc would give the rest back by itself. */
static void drop(void)
{
    for (size_t i = HEAP_BYTES / LARGE / 8; i < HEAP_BYTES / LARGE - 1; i++) {
        release(blocks[i]);
    }
}

static void thin(void)
{
    fill(SMALL);
    for (size_t i = 0; i < HEAP_BYTES / SMALL; i++) {
        if (i % 4 != 3) {
            release(blocks[i]);
        }
    }
}

static void *fill_and_drop(void *unused)
{
    fill(LARGE);
    drop();
    return unused;
}

static size_t jemalloc_figure(const char *name)
{
    size_t value = 0;
    size_t size = sizeof value;
    if (jemalloc_control(name, &value, &size, NULL, 0) != 0) {
        _exit(92);
    }
    return value;
}

static void say_figures(void)
{
    if (jemalloc_control != NULL) {
        jemalloc_control("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
        size_t allocated = jemalloc_figure("stats.allocated");
        size_t active = jemalloc_figure("stats.active");
        size_t dirty = jemalloc_figure("stats.arenas.4096.pdirty") * jemalloc_figure("arenas.page");
        host_say("{\"in_use_bytes\":%zu,\"free_bytes\":%zu,\"active_bytes\":%zu,"
                 "\"dirty_bytes\":%zu,\"resident_bytes\":%zu,\"retained_bytes\":%zu}",
                 allocated, active - allocated + dirty, active, dirty,
                 jemalloc_figure("stats.resident"), jemalloc_figure("stats.retained"));
    } else if (tcmalloc_property != NULL) {
        size_t allocated = 0;
        size_t heap = 0;
        size_t unmapped = 0;
        tcmalloc_property("generic.current_allocated_bytes", &allocated);
        tcmalloc_property("generic.heap_size", &heap);
        tcmalloc_property("tcmalloc.pageheap_unmapped_bytes", &unmapped);
        host_say("{\"in_use_bytes\":%zu,\"free_bytes\":%zu,\"pageheap_unmapped_bytes\":%zu}",
                 allocated, heap - unmapped - allocated, unmapped);
    } else if (mimalloc_info != NULL) {
        size_t committed = 0;
        mimalloc_info(NULL, NULL, NULL, NULL, NULL, &committed, NULL, NULL);
        host_say("{\"committed_bytes\":%zu}", committed);
    } else {
        struct mallinfo2 info = mallinfo2();
        host_say("{\"in_use_bytes\":%zu,\"free_bytes\":%zu}", info.uordblks + info.hblkhd,
                 info.fordblks);
    }
}

int main(void)
{
    jemalloc_control = dlsym(RTLD_DEFAULT, "mallctl");
    tcmalloc_property = dlsym(RTLD_DEFAULT, "MallocExtension_GetNumericProperty");
    mimalloc_info = dlsym(RTLD_DEFAULT, "mi_process_info");
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        allocate = host_keep(malloc);
        release = host_keep(free);
        pthread_t thread;
        if (strcmp(line, "fill") == 0) {
            fill(LARGE);
        } else if (strcmp(line, "drop") == 0) {
            drop();
        } else if (strcmp(line, "thin") == 0) {
            thin();
        } else if (strcmp(line, "visit") == 0) {
            pthread_create(&thread, NULL, fill_and_drop, NULL);
            pthread_join(thread, NULL);
        } else if (strcmp(line, "second") == 0) {
            allocate = dlsym(RTLD_DEFAULT, getenv("SECOND_MALLOC"));
            release = dlsym(RTLD_DEFAULT, getenv("SECOND_FREE"));
            fill_and_drop(NULL);
        }
        say_figures();
    }
    return 0;
}

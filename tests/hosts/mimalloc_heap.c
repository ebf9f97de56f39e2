/* A heap whose every block is written down, for a mimalloc in $LIBRARY or else a preloaded one.
 *
 *   plant    blocks of many sizes and alignments, from a thread that waits, one that ends, the main
 *            one and a heap of its own; the main thread frees every third, and answers with their
 *            number
 *   entry N  "address size" of one of them; the size is 0 if it was freed
 *   lose     leaks blocks, and answers with their bytes
 *   churn    threads come, go, allocate, resize and free from now on, and lose nothing
 *   damage N writes to a freed block in each of N pages
 *   mislead  a freed block heads its list and still points to a live one, as before it is linked
 *   share    maps a file into a block
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "tests/hosts/churn.h"
#include "tests/hosts/ledger.h"

enum {
    ENTRIES = 8192,
    LOST = 300
};

static void *library;
static void *(*allocate)(size_t size);
static void *(*allocate_aligned)(size_t size, size_t alignment);
static void *(*allocate_in)(void *heap, size_t size);
static void *(*resize)(void *block, size_t size);
static void (*release)(void *block);
static size_t (*usable_size)(const void *block);

static void *volatile kept[ENTRIES];
static struct {
    uintptr_t inverted; /* so that it holds nothing */
    size_t size;
} entries[ENTRIES];
static size_t count;
static sem_t planted;

static void keep(void *block)
{
    kept[count] = block;
    entries[count].inverted = ~(uintptr_t)block;
    entries[count++].size = usable_size(block);
}

static void *plant(void *heap)
{
    for (size_t size = 1; size < 3000000; size += size / 4 + 1) {
        for (int i = 0; i < (size < 1000 ? 10 : size < 100000 ? 5 : 1); i++) {
            keep(heap != NULL ? allocate_in(heap, size)
                 : i == 1     ? allocate_aligned(size, (size_t)8 << size % 15)
                              : allocate(size));
        }
    }
    /* These fill pages, where a block that another thread frees takes another way. */
    for (int i = 0; i < 200; i++) {
        keep(allocate(4000));
    }
    return NULL;
}

static void *plant_and_wait(void *unused)
{
    plant(NULL);
    for (int i = 0; i < 3; i++) {
        keep(allocate(40 << 20));
    }
    sem_post(&planted);
    for (;;) {
        pause();
    }
    return unused;
}

static size_t plant_everywhere(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, plant_and_wait, NULL);
    sem_wait(&planted);
    plant(NULL);
    plant(((void *(*)(void))dlsym(library, "mi_heap_new"))());
    keep(allocate_aligned(100, 64 << 20));
    keep(allocate_aligned(100, 64 << 20));
    pthread_create(&thread, NULL, plant, NULL);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < count; i += 3) {
        release(kept[i]);
        entries[i].size = 0; /* its pointer stays, and dangles */
    }
    return count;
}

/* Each is last pointed to by a block that is then freed: a small, a large or a huge one. */
static NOINLINE size_t lose(void)
{
    static const size_t sizes[] = {8, 200, 5000, 20000, 300000};
    void **parents[LOST];
    size_t bytes = 0;
    for (size_t i = 0; i < LOST; i++) {
        parents[i] = allocate(i == 1 ? 40 << 20 : i % 50 == 0 ? 700000 : 640);
        parents[i][0] = NULL;
        parents[i][4] = allocate(sizes[i < 10 ? i % 5 : i % 2]);
        bytes += usable_size(parents[i][4]);
        memset(parents[i][4], 0, usable_size(parents[i][4]));
    }
    for (size_t i = 0; i < LOST; i++) {
        release(parents[i]);
    }
    return bytes;
}

static void damage(size_t pages)
{
    size_t first = count;
    for (size_t i = 0; i < pages * 64; i++) {
        keep(allocate(1000));
    }
    for (size_t i = first; i < count; i += 64) {
        release(kept[i]);
        *(uintptr_t *)kept[i] = 12345;
    }
}

static void mislead(void)
{
    void **live = memset(allocate(2500), 0, 2500);
    void **freed = allocate(2500);
    keep(live);
    live[1] = memset(allocate(64), 0, 64);
    release(freed);
    *(void *volatile *)freed = live;
}

static void share(void)
{
    keep(allocate_aligned(8 << 20, 1 << 16));
    int file = open("shared", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, 1 << 16) != 0 ||
        mmap(kept[count - 1], 1 << 16, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
        _exit(92);
    }
}

static NOINLINE size_t obey(const char *line)
{
    if (strcmp(line, "mislead") == 0) {
        mislead();
    }
    if (strcmp(line, "share") == 0) {
        share();
    }
    if (strcmp(line, "plant") == 0) {
        return plant_everywhere();
    }
    if (strcmp(line, "lose") == 0) {
        return lose();
    }
    if (strncmp(line, "damage ", 7) == 0) {
        damage(strtoul(line + 7, NULL, 10));
    }
    if (strcmp(line, "churn") == 0) {
        churn_start((struct churn){allocate, allocate, resize, release, 64});
    }
    return 0;
}

int main(void)
{
    library = dlopen(getenv("LIBRARY"), RTLD_NOW | RTLD_LOCAL);
    allocate = dlsym(library, "mi_malloc");
    allocate_aligned = dlsym(library, "mi_malloc_aligned");
    allocate_in = dlsym(library, "mi_heap_malloc");
    resize = dlsym(library, "mi_realloc");
    release = dlsym(library, "mi_free");
    usable_size = dlsym(library, "mi_usable_size");
    free(host_keep(malloc(1)));
    sem_init(&planted, 0, 0);
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        if (strncmp(line, "entry ", 6) == 0) {
            size_t i = strtoul(line + 6, NULL, 10) % ENTRIES;
            host_say("%zu %zu", (size_t)~entries[i].inverted, entries[i].size);
        } else {
            size_t answer = obey(line);
            scrub();
            host_say("%zu", answer);
        }
    }
    _exit(0);
}

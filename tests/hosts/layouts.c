/* On its first line of input, lays out its heap in the way that the line names. */
/* build: -Wl,-z,now */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <sys/mman.h>

#include "tests/hosts/ledger.h"

#define PAGE ((size_t)getpagesize())

enum {
    THREADS = 3
};

void *kept[20000];
static size_t kept_count;
static sem_t finished;

static void *keep(void *block)
{
    kept[kept_count++] = block;
    host_say("block kept %p %zu 0 -1", block, size_of(block));
    return block;
}

static void keep_many(size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        keep(malloc(size + i % 7 * 16));
    }
}

static void aligned(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    for (size_t alignment = 32; alignment <= 4 << 20; alignment *= 2) {
        keep(memalign(alignment, 100));
        keep(memalign(alignment, 200000));
        keep(realloc(host_keep(memalign(alignment, 200000)), 9000000));
        keep(realloc(host_keep(memalign(alignment, 900000)), 300000));
        keep(realloc(host_keep(memalign(alignment, 900000)), 10));
    }
    keep(realloc(host_keep(malloc(1000000)), 10));
}

/* Fills the thread's cache, the fast bins and the other bins, between blocks that stay. */
static void cached(void)
{
    static void *doomed[70 * 20];
    for (size_t i = 0; i < sizeof doomed / sizeof *doomed; i++) {
        doomed[i] = malloc(24 + i / 20 * 16);
        keep(malloc(24));
    }
    for (size_t i = 0; i < sizeof doomed / sizeof *doomed; i++) {
        host_say("block freed %p 0 0 0", doomed[i]);
        free(doomed[i]);
    }
}

static void *fill_arena(void *unused)
{
    keep_many(1500, 100000); /* a heap holds 64 MiB */
    cached();
    sem_post(&finished);
    pause();
    return unused;
}

static void arenas(void)
{
    sem_init(&finished, 0, 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&(pthread_t){0}, NULL, fill_arena, NULL);
        sem_wait(&finished);
    }
}

static void foreign_break(void)
{
    const intptr_t gaps[] = {(intptr_t)PAGE, 1000, 1 << 20, 24};
    for (size_t i = 0; i < sizeof gaps / sizeof *gaps; i++) {
        keep_many(100, 5000);
        memset(sbrk(gaps[i]), 0x31, (size_t)gaps[i]);
    }
    keep_many(100, 5000);
    cached();
}

/* With a mapping in the way of the break, the main arena goes on in mappings of its own. */
static void blocked_break(void)
{
    keep_many(100, 5000);
    char *end = sbrk(0);
    if (mmap(end + (-(uintptr_t)end & (PAGE - 1)), PAGE, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED) {
        exit(1);
    }
    for (int i = 0; i < 4; i++) {
        keep_many(300, 5000);
        keep(malloc(2000000));
    }
    cached();
}

static void protected(void)
{
    const size_t sizes[] = {5 * PAGE, 100 * PAGE};
    for (size_t i = 0; i < 2; i++) {
        void **block = keep(memalign(PAGE, sizes[i]));
        memset(block, 0, sizes[i]);
        block[PAGE / sizeof(void *) + 1] = leaf("behind_guard", fresh(72));
        mprotect(block, PAGE, PROT_NONE);
        mprotect((char *)block + PAGE, PAGE, PROT_READ);
    }
}

/* A pointer whose lower half was overwritten by an int points just above a multiple of 4 GiB, and
 * stacks are full of those. So the block is made to lie between two such multiples. */
static void *malloc_between_multiples(size_t size)
{
    void *misses[8] = {0};
    void *block = NULL;
    for (size_t i = 0; i < 8 && block == NULL; i++) {
        misses[i] = malloc(size);
        if (((uintptr_t)misses[i] - (1 << 24)) >> 32 == ((uintptr_t)misses[i] + size) >> 32) {
            block = misses[i];
            misses[i] = NULL;
        }
    }
    for (size_t i = 0; i < 8; i++) {
        free(misses[i]);
    }
    return block;
}

static void huge(void)
{
    void **table = malloc_between_multiples((size_t)5 << 29);
    size_t words = size_of(table) / sizeof(void *);
    const size_t places[] = {0, 1, 5, 11, 17, 18, 30, words / 2, words - 2, words - 1};
    size_t count = sizeof places / sizeof *places;
    for (size_t i = 0; i < count; i++) {
        table[places[i]] = leaf("element", fresh(24));
    }
    record("huge", table, size_of(table) + count * 24, count);
    kept[0] = (char *)table + (1 << 30);
    kept[1] = leaf("huge", malloc_between_multiples((size_t)1 << 30));
}

/* Every node reaches every other, by so many ways that a marker's stack overflows. */
static void *make_tangle(void)
{
    enum {
        NODES = 100000
    };
    static void **nodes[NODES];
    unsigned seed = 1;
    for (size_t i = 0; i < NODES; i++) {
        nodes[i] = fresh(56);
    }
    for (size_t i = 0; i < NODES; i++) {
        nodes[i][0] = nodes[(i + 1) % NODES];
        for (size_t word = 1; word < 7; word++) {
            nodes[i][word] = nodes[rand_r(&seed) % NODES];
        }
    }
    void *entry = nodes[NODES / 2];
    explicit_bzero(nodes, sizeof nodes);
    return entry;
}

static void tangled(void)
{
    kept[0] = make_tangle();
    make_tangle();
    for (size_t i = 0; i < 70000; i++) {
        fresh(24);
    }
}

static void before_agent(void)
{
    keep_many(100, 50);
    keep(malloc(1000000));
    cached();
    if (dlopen(getenv("AGENT"), RTLD_NOW) == NULL) {
        exit(1);
    }
}

int main(void)
{
    static const struct {
        const char *name;
        void (*lay_out)(void);
    } layouts[] = {
        {"aligned", aligned},
        {"cached", cached},
        {"arenas", arenas},
        {"foreign_break", foreign_break},
        {"blocked_break", blocked_break},
        {"protected", protected},
        {"huge", huge},
        {"tangled", tangled},
        {"before_agent", before_agent},
    };
    host_say("ready");
    const char *name = host_listen();
    for (size_t i = 0; name != NULL && i < sizeof layouts / sizeof *layouts; i++) {
        if (strcmp(name, layouts[i].name) == 0) {
            layouts[i].lay_out();
        }
    }
    scrub();
    host_say("done");
    host_listen();
    return 0;
}

/* A heap with very many free chunks, and threads that check their blocks. Each line of input is
 * "WAY NUMBERS", and gets a number as its answer. All threads use the main arena.
 */
/* At a low address, safe-linking changes few bits of a link. */
/* build: -no-pie */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "tests/hosts/host.h"

/* mallinfo2() came with 2.33, and these heaps are small enough for the old one. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum {
    SLOTS = 4000,
    WORKERS = 3,
    DECOY_WORDS = 2048
};

struct worker {
    pthread_t thread;
    unsigned seed;
    size_t largest;
    uint64_t *blocks[SLOTS];
    size_t words[SLOTS];
};

static struct worker workers[WORKERS];
static size_t worker_count;
static atomic_bool is_stopping;
static _Atomic size_t damaged_words;
static _Atomic size_t longest_stall_us;
static _Atomic size_t waits;
static void **survivors;

/* COUNT LEAST MOST RUN: blocks of these sizes, with a survivor after each RUN of them, are freed in
 * a random order. */
static size_t holes(const size_t *values)
{
    size_t bytes = values[0] * sizeof(void *);
    void **doomed = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned seed = 1;
    for (size_t i = 0; i < values[0]; i++) {
        size_t size = values[1] + (size_t)rand_r(&seed) % (values[2] - values[1] + 1);
        doomed[i] = host_keep(memset(malloc(size), 1, size));
        if (i % values[3] == values[3] - 1) {
            void **survivor = malloc(136);
            *survivor = survivors;
            survivors = survivor;
        }
    }
    for (size_t left = values[0]; left > 0; left--) {
        size_t i = (size_t)rand_r(&seed) % left;
        free(doomed[i]);
        doomed[i] = doomed[left - 1];
    }
    munmap(doomed, bytes);
    return values[0];
}

/* A large block is full of what look like free chunks in a ring, as in a nested allocator.
 */
static uint64_t word_for(const uint64_t *block, size_t words, size_t i)
{
    size_t chunks = words / DECOY_WORDS;
    size_t chunk = i / DECOY_WORDS;
    switch (chunk < chunks ? i % DECOY_WORDS : 4) {
    case 0:
        return DECOY_WORDS * sizeof *block;
    case 1:
        return DECOY_WORDS * sizeof *block + chunk % 2;
    case 2:
        return (uintptr_t)&block[(chunk + 2) % chunks * DECOY_WORDS];
    case 3:
        return (uintptr_t)&block[(chunk + 2 * chunks - 2) % chunks * DECOY_WORDS];
    default:
        return ~(uintptr_t)&block[i];
    }
}

/* A page that was released reads as zeros, so a few words of each tell. */
static size_t next_word(size_t i)
{
    return i % 256 < 4 ? i + 1 : i + 256 - i % 256;
}

static void check_and_free(struct worker *worker, size_t slot)
{
    const uint64_t *block = worker->blocks[slot];
    for (size_t i = 0; block != NULL && i < worker->words[slot]; i = next_word(i)) {
        damaged_words += block[i] != word_for(block, worker->words[slot], i);
    }
    free(worker->blocks[slot]);
    worker->blocks[slot] = NULL;
}

static void *churn(void *context)
{
    struct worker *worker = context;
    while (!is_stopping) {
        size_t slot = (size_t)rand_r(&worker->seed) % SLOTS;
        size_t most = rand_r(&worker->seed) % 4 == 0 ? worker->largest : 120;
        bool was_empty = worker->blocks[slot] == NULL;
        check_and_free(worker, slot);
        if (was_empty) {
            size_t words = worker->words[slot] = 1 + (size_t)rand_r(&worker->seed) % most / 8;
            uint64_t *block = worker->blocks[slot] = malloc(words * sizeof *block);
            for (size_t i = 0; i < words; i = next_word(i)) {
                block[i] = word_for(block, words, i);
            }
        }
    }
    for (size_t slot = 0; slot < SLOTS; slot++) {
        check_and_free(worker, slot);
    }
    return NULL;
}

static size_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (size_t)now.tv_sec * 1000000 + (size_t)now.tv_nsec / 1000;
}

/* A block of this size takes the arena's lock. Shrinking one by too little to split off takes it
 * too, and neither sorts nor merges the free chunks. For any less, glibc 2.38 returns at once. */
static void *knock(void *context)
{
    const struct worker *worker = context;
    void *block = worker->blocks[0];
    while (!is_stopping) {
        size_t start_us = now_us();
        block = host_keep(realloc(block, malloc_usable_size(block) - 16));
        free(worker->largest > 0 ? host_keep(malloc(worker->largest)) : NULL);
        size_t stall_us = now_us() - start_us;
        longest_stall_us = stall_us > longest_stall_us ? stall_us : longest_stall_us;
        struct rusage usage;
        getrusage(RUSAGE_THREAD, &usage);
        waits = (size_t)usage.ru_nvcsw;
    }
    return NULL;
}

static size_t start(void *(*run)(void *), size_t largest)
{
    struct worker *worker = &workers[worker_count++];
    worker->seed = (unsigned)worker_count;
    worker->largest = largest;
    return (size_t)pthread_create(&worker->thread, NULL, run, worker);
}

/* LARGEST_SIZE */
static size_t start_churning(const size_t *values)
{
    return start(churn, values[0]);
}

/* SIZE, of a block that it also allocates and frees each time; or 0. */
static size_t start_knocking(const size_t *values)
{
    return start(knock, values[0]);
}

static void *map_and_unmap(void *context)
{
    const struct worker *worker = context;
    for (int i = 0; i < 50000; i++) {
        free(host_keep(malloc(worker->largest)));
    }
    return NULL;
}

/* SIZE, of a block that has a mapping of its own. One such block stays. */
static size_t start_mapping(const size_t *values)
{
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    workers[worker_count].blocks[1] = malloc(values[0]);
    return start(map_and_unmap, values[0]);
}

static size_t stop(const size_t *values)
{
    is_stopping = true;
    for (; worker_count > 0; worker_count--) {
        pthread_join(workers[worker_count - 1].thread, NULL);
    }
    is_stopping = false;
    return damaged_words + values[0];
}

static size_t take_stall(const size_t *values)
{
    return atomic_exchange(&longest_stall_us, values[0]);
}

static size_t count_waits(const size_t *values)
{
    return waits + values[0];
}

/* WHICH: glibc's own count of the bytes that are free, of the fast ones, or of the chunks. */
static size_t ask_glibc(const size_t *values)
{
    struct mallinfo info = mallinfo();
    const int figures[] = {info.fordblks, info.fsmblks, info.ordblks + info.smblks - 1};
    return (unsigned)figures[values[0]];
}

static size_t trim(const size_t *values)
{
    return (size_t)malloc_trim(values[0]);
}

int main(void)
{
    static const struct {
        const char *name;
        size_t (*run)(const size_t *values);
    } ways[] = {
        {"holes", holes},      {"churn", start_churning}, {"knock", start_knocking}, {"stop", stop},
        {"stall", take_stall}, {"waits", count_waits},    {"mallinfo", ask_glibc},   {"trim", trim},
        {"map", start_mapping}};
    mallopt(M_ARENA_MAX, 1);
    workers[0].blocks[0] = calloc(1, 2000);
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        char name[16] = "";
        size_t values[4] = {0};
        sscanf(line, "%15s %zu %zu %zu %zu", name, &values[0], &values[1], &values[2], &values[3]);
        for (size_t i = 0; i < sizeof ways / sizeof ways[0]; i++) {
            if (strcmp(name, ways[i].name) == 0) {
                host_say("%zu", ways[i].run(values));
            }
        }
    }
    return 0;
}

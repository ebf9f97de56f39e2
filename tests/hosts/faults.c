/* Uses memory in one way for each line of input, "[thread] WAY NUMBERS", and answers with the bytes
 * that this should account for.
 */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

struct node {
    struct node *next;
};

struct job {
    size_t (*run)(const size_t *values);
    size_t values[4];
    size_t bytes;
};

struct node *session_cache;
struct node *survivors;
static char table[64 << 20];
static sem_t finished;

static struct node *push(struct node **list, size_t size)
{
    struct node *node = host_keep(memset(malloc(size), 1, size));
    node->next = *list;
    return *list = node;
}

static void free_all(struct node *list)
{
    for (struct node *next = NULL; list != NULL; list = next) {
        next = list->next;
        free(list);
    }
}

/* COUNT SIZE */
static size_t leak(const size_t *values)
{
    size_t bytes = 0;
    for (size_t i = 0; i < values[0]; i++) {
        bytes += malloc_usable_size(host_keep(memset(malloc(values[1]), 1, values[1])));
    }
    return bytes;
}

/* COUNT SIZE */
static size_t cache(const size_t *values)
{
    size_t bytes = 0;
    for (size_t i = 0; i < values[0]; i++) {
        bytes += malloc_usable_size(push(&session_cache, values[1]));
    }
    return bytes;
}

/* BYTES: one block that is never written. */
static size_t reserve(const size_t *values)
{
    session_cache = malloc(values[0]);
    return malloc_usable_size(session_cache);
}

/* BYTES: the same, in a second global. */
static size_t spare(const size_t *values)
{
    survivors = malloc(values[0]);
    return malloc_usable_size(survivors);
}

/* A second global points to the cache. */
static size_t alias(const size_t *values)
{
    survivors = session_cache;
    return values[0];
}

/* COUNT SIZE: frees that many blocks, each of which has a small survivor behind it. */
static size_t interleave(const size_t *values)
{
    struct node *doomed = NULL;
    for (size_t i = 0; i < values[0]; i++) {
        push(&doomed, values[1]);
        push(&survivors, 40);
    }
    free_all(doomed);
    return values[0] * values[1];
}

/* BYTES LARGEST_SIZE KEEP_ONE_IN SEED */
static size_t scatter(const size_t *values)
{
    unsigned seed = (unsigned)values[3];
    struct node *doomed[16] = {NULL};
    size_t freed = 0;
    for (size_t bytes = 0; bytes < values[0];) {
        size_t size = sizeof(struct node) + (size_t)rand_r(&seed) % values[1];
        bool keeps = (size_t)rand_r(&seed) % values[2] == 0;
        push(keeps ? &survivors : &doomed[rand_r(&seed) % 16], size);
        bytes += size;
        freed += keeps ? 0 : size;
    }
    for (size_t i = 0; i < 16; i++) {
        free_all(doomed[i]);
    }
    return freed;
}

/* BYTES: frees all that it allocates, once glibc has learnt to keep 32 MiB at an arena's top. */
static size_t burst(const size_t *values)
{
    /* First an arena: from 2.43 on, a new one is made large enough for its first block. */
    free(host_keep(malloc(5000)));
    free(host_keep(malloc(16 << 20)));
    struct node *doomed = NULL;
    for (size_t bytes = 0; bytes < values[0]; bytes += 8192) {
        push(&doomed, 8192 - 8);
    }
    free_all(doomed);
    return values[0];
}

static size_t map_with(size_t bytes, int flags)
{
    memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0), 1, bytes);
    return bytes;
}

/* The rest take BYTES. */
static size_t map(const size_t *values)
{
    return map_with(values[0], MAP_PRIVATE);
}

static size_t share(const size_t *values)
{
    return map_with(values[0], MAP_SHARED);
}

static size_t file(const size_t *values)
{
    int fd = open("mapped.bin", O_RDWR | O_CREAT, 0600);
    bool mapped = ftruncate(fd, (off_t)values[0]) == 0 &&
                  mmap(NULL, values[0], PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0) != MAP_FAILED;
    return mapped ? values[0] : 0;
}

static size_t global(const size_t *values)
{
    host_keep(memset(table, 1, values[0]));
    return values[0];
}

static size_t stack(const size_t *values)
{
    char frame[values[0]];
    host_keep(memset(frame, 1, sizeof frame));
    return sizeof frame;
}

/* It stays, so that the next thread takes another arena. */
static void *work(void *context)
{
    struct job *job = context;
    pthread_setname_np(pthread_self(), "worker");
    job->bytes = job->run(job->values);
    sem_post(&finished);
    for (;;) {
        pause();
    }
    return NULL;
}

static size_t obey(const char *line)
{
    static const struct {
        const char *name;
        size_t (*run)(const size_t *values);
    } ways[] = {{"leak", leak},       {"cache", cache},     {"interleave", interleave},
                {"scatter", scatter}, {"burst", burst},     {"map", map},
                {"share", share},     {"global", global},   {"file", file},
                {"stack", stack},     {"reserve", reserve}, {"alias", alias},
                {"spare", spare}};
    bool on_thread = strncmp(line, "thread ", 7) == 0;
    char name[16] = "";
    struct job job = {0};
    sscanf(line + (on_thread ? 7 : 0), "%15s %zu %zu %zu %zu", name, &job.values[0], &job.values[1],
           &job.values[2], &job.values[3]);
    for (size_t i = 0; i < sizeof ways / sizeof ways[0]; i++) {
        job.run = strcmp(name, ways[i].name) == 0 ? ways[i].run : job.run;
    }
    if (!on_thread) {
        return job.run(job.values);
    }
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 20);
    pthread_create(&thread, &attributes, work, &job);
    sem_wait(&finished);
    return job.bytes;
}

int main(void)
{
    sem_init(&finished, 0, 0);
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        host_say("%zu", obey(line));
    }
    return 0;
}

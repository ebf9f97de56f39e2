/* mixed SEED CONDITION ...
 *
 * A process in any mix of the conditions of production. Its first line after "ready" is its ledger:
 * the blocks and bytes that it has lost.
 */
#include <grp.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/hosts/ledger.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

enum {
    BLOCKS = 300,
    ROOTS = 200,
    WIPE_ON_FORK = 18, /* older headers lack these two */
    PAGE_OUT = 21
};

static unsigned seed;
void *kept[BLOCKS * 8];
static size_t kept_count;
static char *doomed[BLOCKS * 8];
static size_t doomed_count;
static size_t lost_blocks;
static size_t lost_bytes;
static sem_t finished;

static size_t random_size(void)
{
    return 20000 + (size_t)rand_r(&seed) % 80000;
}

/* Nothing is freed before all is allocated, so that no pattern fills the holes of another. */
static char *doom(size_t size)
{
    char *block = doomed[doomed_count++] = host_keep(malloc(size));
    kept[kept_count++] = fresh(2000);
    return block;
}

static void free_doomed(void)
{
    for (; doomed_count > 0; doomed_count--) {
        free(doomed[doomed_count - 1]);
        doomed[doomed_count - 1] = NULL;
    }
}

static void written(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        size_t size = random_size();
        host_keep(memset(doom(size), 1, size));
    }
}

static void read_pages(const volatile char *start, size_t size)
{
    for (size_t at = 0; at < size; at += 4096) {
        (void)start[at];
    }
}

static void only_read(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        size_t size = random_size();
        read_pages(doom(size), size);
    }
}

/* As numpy does with a large array, of which only the start is written. */
static void huge_zero(void)
{
    size_t size = 12 * HUGE_PAGE_BYTES;
    char *block = doom(size);
    char *start = block + (-(uintptr_t)block & (HUGE_PAGE_BYTES - 1));
    madvise(start, size - HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    memset(start, 1, 2 * HUGE_PAGE_BYTES);
    read_pages(start, size - HUGE_PAGE_BYTES);
}

static void *fill_other_arena(void *unused)
{
    written();
    sem_post(&finished);
    for (;;) {
        pause();
    }
    return unused;
}

static void threaded(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    sem_init(&finished, 0, 0);
    pthread_create(&(pthread_t){0}, &attributes, fill_other_arena, NULL);
    sem_wait(&finished);
}

static void **map_roots(int sharing)
{
    return mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

static void fill_roots(void **area)
{
    for (size_t i = 0; i < ROOTS; i++) {
        area[i * 600] = fresh(1000);
    }
}

static void wiped(void)
{
    void **area = map_roots(MAP_PRIVATE);
    madvise((void *)area, 1 << 20, WIPE_ON_FORK);
    fill_roots(area);
}

static void shared(void)
{
    fill_roots(map_roots(MAP_SHARED));
}

/* A list whose only index is freed, for the attach to reuse. */
static NOINLINE void leaky(void)
{
    size_t count = 100 + (size_t)rand_r(&seed) % 2000;
    void **index = fresh(count * sizeof(void *));
    kept[kept_count++] = fresh(24);
    for (size_t i = 0; i < count; i++) {
        void **entry = index[i] = fresh(3000);
        entry[0] = i > 0 ? index[i - 1] : NULL;
        lost_blocks++;
        lost_bytes += size_of(entry);
    }
    doomed[doomed_count++] = (char *)index;
}

static void lock_all(void)
{
    /* Over its limit, a process without root could map nothing any more. */
    struct rlimit any = {RLIM_INFINITY, RLIM_INFINITY};
    if (mlockall(MCL_CURRENT | (setrlimit(RLIMIT_MEMLOCK, &any) == 0 ? MCL_FUTURE : 0)) != 0) {
        _exit(92);
    }
}

static void lock_some(void)
{
    for (size_t i = 0; i < doomed_count; i += 3) {
        mlock(doomed[i] + malloc_usable_size(doomed[i]) / 2, 4096);
    }
}

static void page_out(void)
{
    for (size_t i = 0; i < doomed_count; i += 2) {
        char *start = doomed[i] + (-(uintptr_t)doomed[i] & ((size_t)getpagesize() - 1));
        madvise(start, malloc_usable_size(doomed[i]) - (size_t)getpagesize(), PAGE_OUT);
    }
}

/* The only pointers to these blocks go to swap, in the heap and outside it. */
static void page_out_live(void)
{
    size_t page = (size_t)getpagesize();
    char *block = kept[kept_count++] = fresh((1 << 20) + page);
    void **areas[] = {(void **)(block + (-(uintptr_t)block & (page - 1))), map_roots(MAP_PRIVATE)};
    for (size_t i = 0; i < 2; i++) {
        fill_roots(areas[i]);
        madvise((void *)areas[i], 1 << 20, PAGE_OUT);
    }
}

/* A worker that shares every page, and ends with our input. */
static void forked(void)
{
    int ends[2];
    if (pipe(ends) == 0 && fork() == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], &(char){0}, 1));
    }
}

static void drop_root(void)
{
    if (setgroups(0, NULL) != 0 || setgid(65534) != 0 || setuid(65534) != 0) {
        _exit(92);
    }
}

int main(int count, char **words)
{
    /* In the order in which they are set up; those without a name always are. */
    static const struct {
        const char *name;
        void (*set_up)(void);
    } conditions[] = {{NULL, written},
                      {"only_read", only_read},
                      {"huge_zero", huge_zero},
                      {"threaded", threaded},
                      {"wiped", wiped},
                      {"shared", shared},
                      {"leaky", leaky},
                      {"lock_some", lock_some},
                      {"lock_all", lock_all},
                      {"page_out", page_out},
                      {"page_out_live", page_out_live},
                      {NULL, free_doomed},
                      {"forked", forked},
                      {"drop_root", drop_root}};
    seed = (unsigned)strtoul(words[1], NULL, 10);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    for (size_t i = 0; i < sizeof conditions / sizeof *conditions; i++) {
        bool is_wanted = conditions[i].name == NULL;
        for (int word = 2; word < count && !is_wanted; word++) {
            is_wanted = strcmp(words[word], conditions[i].name) == 0;
        }
        if (is_wanted) {
            conditions[i].set_up();
        }
    }
    scrub();
    host_say("ready");
    host_say("%zu %zu", lost_blocks, lost_bytes);
    while (host_listen() != NULL) {
        host_say("ok");
    }
    return 0;
}

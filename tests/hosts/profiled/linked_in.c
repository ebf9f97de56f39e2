/* Allocates from an allocator whose calls pass no import table, and keeps a ledger of it. The test
 * links one in, and with BESIDE_JEMALLOC or BESIDE_MIMALLOC that one does not serve malloc().
 */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/hosts/profiled/steps.h"

#if defined(BESIDE_JEMALLOC) || defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
#endif

#if defined(BESIDE_JEMALLOC)
#define TAKE(size) mallocx(size, 0)
#define RESIZE(block, size) rallocx(block, size, 0)
#define GIVE(block) dallocx(block, 0)
#elif defined(BESIDE_MIMALLOC)
#include <mimalloc.h>
#define TAKE mi_malloc
#define RESIZE mi_realloc
#define GIVE mi_free
#else
#define TAKE malloc
#define RESIZE realloc
#define GIVE free
#endif

enum {
    BLOCKS = 3000,
    THREADS = 16,
    PIECE_BYTES = 100000
};

static void *blocks[BLOCKS];
static size_t live_bytes;
static volatile int rounds = 10;

FRAME void fill_table(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = TAKE(5001);
    }
    for (int i = 0; i < BLOCKS; i += 3) {
        GIVE(blocks[i]);
    }
    live_bytes += 5001 * (BLOCKS - BLOCKS / 3);
}

/* The first move is in place, and the second is not. */
FRAME void resize_blocks(void)
{
    for (int i = 0; i < rounds; i++) {
        void *block = host_keep(TAKE(901));
        block = host_keep(RESIZE(block, 902));
        host_keep(RESIZE(block, 70003));
        live_bytes += 70003;
    }
}

static void fill(void)
{
    fill_table();
    resize_blocks();
    host_say("%zu", live_bytes);
}

FRAME void hoard_pieces(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        memset(host_keep(TAKE(PIECE_BYTES)), 1, 64);
    }
    live_bytes += (size_t)BLOCKS * PIECE_BYTES;
}

static void hoard(void)
{
    hoard_pieces();
    host_say("%zu", live_bytes);
}

static void map(void)
{
    CHECK(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
               -1, 0) != MAP_FAILED);
}

/* As a pool does that no call shows. */
static void touch(void)
{
    static char pool[64 << 20];
    memset(host_keep(pool), 1, sizeof pool);
}

static void load(void)
{
    CHECK(dlopen("libmimalloc.so.2", RTLD_NOW | RTLD_LOCAL) != NULL);
}

static void child(void)
{
    int status = 0;
    if (fork() != 0) {
        CHECK(wait(&status) > 0 && status == 0);
        _exit(0);
    }
    host_say("%d", getpid());
}

#if defined(BESIDE_JEMALLOC) || defined(JEMALLOC)
static pthread_t threads[THREADS];
static _Atomic pid_t tids[THREADS];
static sem_t parked;
static sem_t released;

/* How many threads jemalloc takes for living. */
static unsigned count_threads(void)
{
    unsigned count = 0;
    CHECK(mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0);
    CHECK(mallctl("stats.arenas.4096.nthreads", &count, &(size_t){sizeof count}, NULL, 0) == 0);
    return count;
}

static void *wait_idly(void *tid)
{
    if (tid != NULL) {
        *(_Atomic pid_t *)tid = gettid();
    } else {
        GIVE(host_keep(TAKE(10)));
    }
    sem_post(&parked);
    while (sem_wait(&released) != 0) {
    }
    return NULL;
}

static void start_threads(bool are_strangers)
{
    pthread_attr_t attributes;
    CHECK(sem_init(&parked, 0, 0) == 0 && sem_init(&released, 0, 0) == 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], &attributes, wait_idly,
                             are_strangers ? (void *)&tids[i] : NULL) == 0);
        CHECK(sem_wait(&parked) == 0);
    }
}

static void release_threads(void)
{
    for (int i = 0; i < THREADS; i++) {
        sem_post(&released);
    }
}

static void park(void)
{
    start_threads(false);
}

static void end_parked(void)
{
    unsigned before = count_threads();
    release_threads();
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    CHECK(count_threads() == before - THREADS);
}

/* They never allocate, and their stacks overflow glibc's cache, so the last to end free the
 * loader's blocks of the first. */
static void strangers(void)
{
    unsigned before = count_threads();
    start_threads(true);
    for (int i = 0; i < THREADS; i++) {
        pthread_detach(threads[i]);
    }
    release_threads();
    for (int i = 0; i < THREADS; i++) {
        while (tgkill(getpid(), tids[i], 0) == 0) {
            usleep(1000);
        }
    }
    CHECK(count_threads() == before);
}

static int add_hook(void **handle)
{
    void *table[4] = {0};
    return mallctl("experimental.hooks.install", handle, &(size_t){sizeof *handle}, table,
                   sizeof table);
}

/* Says how many were still to be had. */
static void take_hooks(void)
{
    void *handle = NULL;
    int count = 0;
    while (add_hook(&handle) == 0) {
        count++;
    }
    host_say("%d", count);
}

static void extend(void)
{
    void *block = mallocx(1 << 20, 0);
    CHECK(xallocx(block, 1 << 19, 0, 0) == 1 << 19);
}

#define OF_JEMALLOC STEP(park), STEP(end_parked), STEP(strangers), STEP(take_hooks), STEP(extend),
#else
#define OF_JEMALLOC
#endif

int main(void)
{
    static const struct step steps[] = {
        OF_JEMALLOC STEP(fill), STEP(hoard), STEP(map), STEP(touch), STEP(load), STEP(child)};
    GIVE(host_keep(TAKE(1)));
    return SERVE(steps);
}

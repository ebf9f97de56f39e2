/* Makes every kind of block on two threads, and reports its own count and glibc's figures. */
/* build: -Wl,-z,now */
#include <gnu/libc-version.h>
#include <pthread.h>
#include <semaphore.h>

#include "tests/hosts/ledger.h"

void *kept[4096];
static size_t kept_count;
static size_t made_blocks, made_bytes, lost_blocks, lost_bytes;
static sem_t asked, finished;

static void *count(void *block)
{
    made_blocks++;
    made_bytes += size_of(block);
    return host_keep(block);
}

static void keep(void *block)
{
    kept[kept_count++] = count(block);
}

static NOINLINE void lose(size_t size)
{
    lost_blocks++;
    lost_bytes += size_of(count(fresh(size)));
}

static NOINLINE void keep_tables(void)
{
    for (int i = 0; i < 50; i++) {
        keep(fresh(2000));
    }
}

/* The freed blocks go to the thread's cache, the fast bins and the other bins. */
static NOINLINE void free_between_kept_blocks(void)
{
    static const size_t sizes[] = {24, 56, 120, 500, 1032, 1500, 5000, 100000};
    static void *doomed[sizeof sizes / sizeof *sizes * 40];
    for (size_t i = 0; i < sizeof doomed / sizeof *doomed; i++) {
        doomed[i] = fresh(sizes[i / 40]);
        keep(fresh(1200));
    }
    for (size_t i = sizeof doomed / sizeof *doomed; i > 0; i--) {
        free(doomed[i - 1]);
    }
    explicit_bzero(doomed, sizeof doomed);
}

static NOINLINE void fill(void)
{
    for (int i = 0; i < 5; i++) {
        lose(328);
    }
    lose(300000);
    keep_tables();
    for (size_t alignment = 32; alignment <= 1 << 20; alignment *= 8) {
        keep(memalign(alignment, 100));
        keep(memalign(alignment, 200000));
        keep(realloc(host_keep(memalign(alignment, 200000)), 3000000));
        keep(realloc(host_keep(memalign(alignment, 900000)), 10));
    }
    for (size_t short_by = 0; short_by <= 40; short_by += 8) {
        keep(malloc((1 << 18) - short_by));
    }
    keep(malloc(5000000));
    keep(realloc(host_keep(malloc(1000000)), 10));
    free_between_kept_blocks();
}

static NOINLINE void free_large_blocks(void)
{
    for (size_t i = 0; i < kept_count; i++) {
        if (size_of(kept[i]) > 1 << 20) {
            made_blocks--;
            made_bytes -= size_of(kept[i]);
            free(kept[i]);
            kept[i] = NULL;
        }
    }
}

static NOINLINE void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    sem_post(&finished);
    while (sem_wait(&asked) == 0) {
        fill();
        scrub();
        sem_post(&finished);
    }
    return unused;
}

int main(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    sem_init(&asked, 0, 0);
    sem_init(&finished, 0, 0);
    pthread_create(&(pthread_t){0}, NULL, work, NULL);
    sem_wait(&finished);
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        if (strcmp(line, "fill") == 0) {
            fill();
            sem_post(&asked);
            sem_wait(&finished);
        } else if (strcmp(line, "unmap") == 0) {
            free_large_blocks();
        }
        struct mallinfo2 info = mallinfo2();
        scrub();
        host_say("{\"version\":\"%s\",\"blocks\":%zu,\"bytes\":%zu,\"lost_blocks\":%zu,"
                 "\"lost_bytes\":%zu,\"arena\":%zu,\"hblks\":%zu,\"hblkhd\":%zu,\"uordblks\":%zu,"
                 "\"fordblks\":%zu,\"fsmblks\":%zu}",
                 gnu_get_libc_version(), made_blocks, made_bytes, lost_blocks, lost_bytes,
                 info.arena, info.hblks, info.hblkhd, info.uordblks, info.fordblks, info.fsmblks);
    }
    return 0;
}

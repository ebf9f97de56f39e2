/* Grows by 4 MiB a second in the way that its argument names, until its input ends. Beside that it
 * has a large cache that stays as it is, and allocates and frees all the time.
 */
#include <poll.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <time.h>

#include "tests/hosts/host.h"

enum {
    BYTES_A_MS = 4096,
    BLOCK_BYTES = 2048,
    LARGE_BYTES = 32 * BLOCK_BYTES,
    MOST_STEPS = 1 << 18,
    CACHE_ENTRIES = 8192
};

struct entry {
    struct entry *next;
    char text[BLOCK_BYTES - 16];
};

static struct entry *volatile steady_cache;
static struct entry *volatile backlog;
static void *volatile survivors[MOST_STEPS];
static size_t steps;

static __attribute__((noinline)) void push(struct entry *volatile *list)
{
    struct entry *entry = memset(malloc(sizeof *entry), 1, sizeof *entry);
    entry->next = *list;
    *list = entry;
}

static __attribute__((noinline)) void queue_entry(void)
{
    push(&backlog);
    host_keep(NULL);
}

static __attribute__((noinline)) void lose_block(void)
{
    host_keep(memset(malloc(BLOCK_BYTES - 8), 1, BLOCK_BYTES - 8));
}

/* What is cut off a block is too small for the next such block. */
static __attribute__((noinline)) void leave_hole(size_t bytes)
{
    /* The next block comes first, or the hole would join the top of the heap. */
    static void *volatile latest;
    void *next = host_keep(memset(malloc(bytes), 1, bytes));
    survivors[steps] = realloc(latest, 8);
    latest = next;
}

static __attribute__((noinline)) void map_pages(void)
{
    char *pages =
        mmap(NULL, LARGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    host_keep(memset(pages, 1, LARGE_BYTES));
}

static __attribute__((noinline)) void serve_request(void)
{
    free(host_keep(malloc(LARGE_BYTES + BLOCK_BYTES)));
}

static void step(const char *kind)
{
    bool is_large_due = steps % (LARGE_BYTES / BLOCK_BYTES) == 0;
    serve_request();
    if (strcmp(kind, "leak") == 0) {
        lose_block();
    } else if (strcmp(kind, "container") == 0) {
        queue_entry();
    } else if (strcmp(kind, "fragmentation") == 0) {
        leave_hole(BLOCK_BYTES - 8);
    } else if (strcmp(kind, "reclaimable") == 0 && is_large_due) {
        leave_hole(LARGE_BYTES);
    } else if (strcmp(kind, "outside_heap") == 0 && is_large_due) {
        map_pages();
    }
}

static size_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (size_t)now.tv_sec * 1000 + (size_t)now.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < CACHE_ENTRIES; i++) {
        push(&steady_cache);
    }
    host_say("ready");
    /* It goes by the clock, so that the rate holds on a loaded machine. */
    size_t start_ms = now_ms();
    while (argc == 2 && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 5) == 0) {
        size_t due = (now_ms() - start_ms) * BYTES_A_MS / BLOCK_BYTES;
        for (; steps < due && steps < MOST_STEPS; steps++) {
            step(argv[1]);
        }
    }
    return 0;
}

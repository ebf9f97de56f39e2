/* One thread allocates without rest in a heap with 10,000 free chunks, which make the allocator
 * slow to ask. Each line of input is answered with the number of blocks that it has replaced. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/hosts/host.h"

enum {
    BLOCKS = 40000
};

static void *blocks[BLOCKS];
static atomic_long replaced;

static void *work(void *unused)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = malloc(i % 4 == 1 ? 200 : 1500);
    }
    for (size_t i = 1; i < BLOCKS; i += 4) {
        free(blocks[i]);
    }
    host_say("ready");
    /* These are too large for a thread's cache, so each call takes the arena's lock. */
    for (size_t i = 3;; i = (i + 4) % BLOCKS) {
        free(blocks[i]);
        blocks[i] = host_keep(malloc(1500));
        atomic_store_explicit(&replaced, replaced + 1, memory_order_relaxed);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    while (host_listen() != NULL) {
        host_say("%ld", replaced);
    }
    return 0;
}

/* Six threads replace the blocks in their slots without a pause. A slot is never empty. */
#include <pthread.h>

#include "tests/hosts/host.h"

enum {
    THREADS = 6,
    SLOTS = 40 /* few enough for each to be a named field in the dump */
};

void *volatile slots[THREADS][SLOTS];
static pthread_barrier_t filled;

static void *make_block(unsigned *seed)
{
    /* Many mapped blocks have one size, so that one can be mistaken for another. */
    static const size_t most[] = {100, 100, 100, 1000, 1000, 1000, 20000, 120000, 300000};
    size_t kind = (size_t)rand_r(seed) % 10;
    size_t size = kind == 9 ? 200000 : 8 + (size_t)rand_r(seed) % most[kind];
    return rand_r(seed) % 8 == 0 ? aligned_alloc(256, size) : malloc(size);
}

static void *churn(void *argument)
{
    void *volatile *own = argument;
    unsigned seed = (unsigned)(own - slots[0]);
    for (size_t i = 0; i < SLOTS; i++) {
        own[i] = make_block(&seed);
    }
    pthread_barrier_wait(&filled);
    for (;;) {
        size_t i = (size_t)rand_r(&seed) % SLOTS;
        void *old = own[i];
        own[i] = make_block(&seed);
        free(old);
    }
    return NULL;
}

int main(void)
{
    host_say("ready");
    host_listen();
    pthread_barrier_init(&filled, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_create(&(pthread_t){0}, NULL, churn, (void *)slots[i]);
    }
    pthread_barrier_wait(&filled);
    host_say("started");
    host_listen();
    _exit(0);
}

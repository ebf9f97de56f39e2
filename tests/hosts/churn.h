/* Threads that come, go, allocate, resize and free for ever, and lose nothing. Blocks change hands
 * through the slots, so caches are filled and flushed all the time, and most blocks are freed by
 * another thread than their own.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "tests/hosts/host.h"

#ifndef THREAD_STEPS
#define THREAD_STEPS 20000
#endif

enum {
    SLOTS = 4096
};

struct churn {
    void *(*allocate_holder)(size_t size);
    void *(*allocate)(size_t size);
    void *(*resize)(void *block, size_t size);
    void (*release)(void *block);
    int large_every; /* steps */
};

static struct churn churn;
static void *_Atomic slots[SLOTS];

static inline void *churn_once(void *seed)
{
    unsigned state = (unsigned)(uintptr_t)seed;
    for (int i = 0; i < THREAD_STEPS; i++) {
        size_t size = 8 + (size_t)rand_r(&state) % (i % churn.large_every == 0 ? 400000 : 2000);
        void **holder = atomic_exchange(&slots[rand_r(&state) % SLOTS], NULL);
        if (holder == NULL) {
            holder = churn.allocate_holder(size);
            holder[0] = churn.allocate((size_t)rand_r(&state) % 300);
        } else {
            holder = churn.resize(holder, size);
        }
        holder = atomic_exchange(&slots[rand_r(&state) % SLOTS], holder);
        if (holder != NULL) {
            churn.release(holder[0]);
            churn.release(holder);
        }
    }
    return NULL;
}

static inline void *churn_in_turns(void *first)
{
    for (char *seed = first;; seed += 4) {
        pthread_t thread;
        pthread_create(&thread, NULL, churn_once, seed);
        pthread_join(thread, NULL);
    }
    return NULL;
}

static inline void churn_start(struct churn how)
{
    churn = how;
    for (char *seed = NULL; (uintptr_t)seed < 3; seed++) {
        pthread_create(&(pthread_t){0}, NULL, churn_in_turns, seed);
    }
}

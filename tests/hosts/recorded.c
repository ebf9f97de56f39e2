/* A known heap, for any allocator.
 *
 *   build       a list that ends in a large block, which holds one of 13 bytes and one of none
 *   address N   of the list's head, or of one of those three
 *   adopt       new blocks, held only by blocks from before "ready"
 *   lose        leaks blocks
 *   overlap     frees a large block unseen, and says how many new ones lie inside it
 *   churn       a thread allocates, resizes and frees from now on, and loses nothing
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

#include "tests/hosts/host.h"

enum {
    NODES = 2000,
    NODE_BYTES = 40,
    LOST = 2000,
    LOST_BYTES = 200,
    LARGE_BYTES = 1 << 20,
    FILLER_BYTES = 2048
};

static void **volatile list;
static void **volatile elders;
static void *volatile slots[NODES];
static uintptr_t inverted[4]; /* so that they hold nothing */

static void **new_block(size_t size)
{
    return host_keep(calloc(1, size));
}

/* A link points at a last word, which is a special case in glibc's heap only. */
static void build(void)
{
    void **large = new_block(LARGE_BYTES);
    large[0] = new_block(13);
    large[1000] = new_block(0);
    list = large;
    for (size_t i = 0; i < NODES; i++) {
        void **node = new_block(NODE_BYTES);
        node[0] = i == 0 ? list : list + NODE_BYTES / sizeof *node - 1;
        list = node;
    }
    inverted[0] = ~(uintptr_t)list;
    inverted[1] = ~(uintptr_t)large;
    inverted[2] = ~(uintptr_t)large[0];
    inverted[3] = ~(uintptr_t)large[1000];
}

__attribute__((noinline)) static void lose(void)
{
    for (size_t i = 0; i < LOST; i++) {
        host_keep(calloc(1, LOST_BYTES));
    }
}

static uintptr_t overlap(void)
{
    void (*free_unseen)(void *) = dlsym(RTLD_DEFAULT, "tc_free");
    void *large = new_block(LARGE_BYTES);
    uintptr_t inside = 0;
    free_unseen(large);
    usleep(50000); /* the profiler's clock is coarse */
    for (size_t i = 0; i < NODES; i++) {
        slots[i] = new_block(FILLER_BYTES);
        inside += (uintptr_t)slots[i] - (uintptr_t)large - 1 < LARGE_BYTES - 1;
    }
    return inside;
}

static void *churn(void *unused)
{
    for (size_t i = 0;; i++) {
        void **holder = slots[i % NODES];
        void **grown = realloc(holder, 8 + i * 7919 % 3000);
        slots[i % NODES] = grown;
        if (holder != NULL) {
            free(grown[0]);
        }
        grown[0] = new_block(i % 100);
    }
    return unused;
}

int main(void)
{
    /* Of the size of their children, so that the two kinds lie side by side. */
    void *spacers[NODES];
    for (size_t i = 0; i < NODES; i++) {
        void **elder = new_block(64);
        elder[0] = elders;
        elders = elder;
        spacers[i] = new_block(64);
    }
    for (size_t i = 0; i < NODES; i++) {
        free(spacers[i]);
    }
    explicit_bzero(spacers, sizeof spacers);
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        uintptr_t answer = 0;
        pthread_t thread;
        if (strcmp(line, "build") == 0) {
            build();
        } else if (strncmp(line, "address ", 8) == 0) {
            answer = ~inverted[strtoul(line + 8, NULL, 10) % 4];
        } else if (strcmp(line, "adopt") == 0) {
            for (void **elder = elders; elder != NULL; elder = elder[0]) {
                elder[1] = new_block(64);
            }
        } else if (strcmp(line, "lose") == 0) {
            lose();
        } else if (strcmp(line, "overlap") == 0) {
            answer = overlap();
        } else if (strcmp(line, "churn") == 0) {
            pthread_create(&thread, NULL, churn, NULL);
        }
        host_say("%zu", (size_t)answer);
    }
    return 0;
}

/* Damages its heap as its argument says, and prints the address that it overwrote. After that
 * it stays away from malloc(). */
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>

#include "tests/hosts/host.h"

enum {
    CACHE_ENTRIES = 7
};

static char *take(size_t size)
{
    return host_keep(malloc(size));
}

/* A freed block that is not in the thread's cache, between two that are in use. */
static char *freed_block(size_t size)
{
    char *blocks[CACHE_ENTRIES + 1];
    for (int i = 0; i <= CACHE_ENTRIES; i++) {
        blocks[i] = take(size);
        take(size);
    }
    char *last = host_keep(blocks[CACHE_ENTRIES]);
    for (int i = 0; i <= CACHE_ENTRIES; i++) {
        free(blocks[i]);
    }
    return last;
}

/* Gives the word in the header of this thread's heap that says how much of it is writable. */
static void *find_writable_size(void *unused)
{
    (void)unused;
    char *block = take(40);
    return block - (uintptr_t)block % (64 << 20) + 24;
}

int main(int count, char **words)
{
    const char *kind = count > 1 ? words[1] : "";
    char *target = NULL;
    if (strcmp(kind, "size") == 0 || strcmp(kind, "top") == 0) {
        char *block = take(5000);
        if (strcmp(kind, "size") == 0) {
            take(5000);
            take(5000);
        }
        target = block + malloc_usable_size(block);
    } else if (strcmp(kind, "heap_header") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, find_writable_size, NULL);
        pthread_join(thread, (void **)&target);
    } else if (strcmp(kind, "free_size") == 0) {
        target = freed_block(5000) - 8;
    } else {
        target = freed_block(strcmp(kind, "fast_link") == 0 ? 40 : 5000);
    }
    memset(host_keep(target), 'A', 8);
    host_keep(target);
    host_say("%p", (void *)target);
    while (host_listen() != NULL) {
        host_say("alive");
    }
    _exit(0);
}

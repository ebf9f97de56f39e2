/* A heap whose every block is written down, for any allocator.
 *
 *   plant     blocks of many sizes and alignments, from three threads; frees every third, and
 *             answers with their number
 *   entry N   "address size" of one of them, in whole words; the size is 0 if it was freed
 *   lose      leaks blocks, and answers with their bytes
 *   churn     threads come, go, allocate, resize and free from now on, and lose nothing
 *   fork      the child answers from here on, with its pid first
 *   damage    writes just before blocks in use, and with $DAMAGE_FREED to freed ones
 *   many N    a list of N small blocks
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/hosts/churn.h"
#include "tests/hosts/ledger.h"

#ifndef ALIGNMENTS
#define ALIGNMENTS 20 /* powers of two, from a word on */
#endif

enum {
    ENTRIES = 8192,
    LOST = 300,
    DAMAGED = 64
};

static void *volatile kept[ENTRIES];
static struct {
    uintptr_t inverted; /* so that it holds nothing */
    size_t size;
} entries[ENTRIES];
static size_t count;
static sem_t planted;
static void **volatile list;

static size_t whole_words(void *block)
{
    return (size_of(block) + sizeof block - 1) / sizeof block * sizeof block;
}

static NOINLINE void plant(void)
{
    size_t first = count;
    for (size_t size = 1; size < 3000000; size += size / 4 + 1) {
        for (int i = 0; i < (size < 1000 ? 48 : size < 100000 ? 6 : 2); i++) {
            void *block = NULL;
            if (i != 1 || posix_memalign(&block, sizeof block << size % ALIGNMENTS, size) != 0) {
                block = malloc(size);
            }
            kept[count] = block;
            entries[count].inverted = ~(uintptr_t)block;
            entries[count++].size = whole_words(block);
        }
    }
    for (size_t i = first; i < count; i += 3) {
        free(kept[i]);
        kept[i] = NULL;
        entries[i].size = 0;
    }
}

static void *plant_and_wait(void *unused)
{
    plant();
    scrub();
    sem_post(&planted);
    for (;;) {
        pause();
    }
    return unused;
}

static size_t plant_everywhere(void)
{
    for (int i = 0; i < 2; i++) {
        pthread_create(&(pthread_t){0}, NULL, plant_and_wait, NULL);
        sem_wait(&planted);
    }
    plant();
    return count;
}

/* Each is last pointed to by a block that is then freed. What was freed before leaves its traces in
 * the allocator's tables. */
static NOINLINE size_t lose(void)
{
    static const size_t sizes[] = {8, 200, 5000, 20000, 300000};
    for (size_t i = 0; i < SLOTS; i++) {
        slots[i] = fresh(sizes[i % 3]);
    }
    for (size_t i = 0; i < SLOTS; i++) {
        free(atomic_exchange(&slots[i], NULL));
    }
    void **parents[LOST];
    size_t bytes = 0;
    for (size_t i = 0; i < LOST; i++) {
        parents[i] = fresh(i % 50 == 0 ? 400000 : 640);
        parents[i][3] = fresh(sizes[i < 10 ? i % 5 : i % 2]);
        bytes += whole_words(parents[i][3]);
    }
    for (size_t i = 0; i < LOST; i++) {
        free(host_keep(parents[i]));
    }
    return bytes;
}

static void damage(void)
{
    for (size_t i = 0; i < DAMAGED; i++) {
        char *block = host_keep(malloc(1000 + i * 1000));
        char *alias = host_keep(block);
        kept[i] = host_keep(malloc(40));
        kept[DAMAGED + i] = host_keep(malloc(40));
        memset((char *)host_keep(kept[DAMAGED + i]) - 3, 0x5f, 3);
        if (getenv("DAMAGE_FREED") != NULL) {
            free(block);
            host_keep(memset(alias, 1, sizeof(void *)));
        }
    }
}

static NOINLINE size_t obey(const char *line)
{
    if (strcmp(line, "plant") == 0) {
        return plant_everywhere();
    }
    if (strcmp(line, "lose") == 0) {
        return lose();
    }
    if (strcmp(line, "fork") == 0 && fork() != 0) {
        wait(NULL);
        _exit(0);
    }
    if (strcmp(line, "damage") == 0) {
        damage();
    }
    for (long i = strncmp(line, "many ", 5) == 0 ? strtol(line + 5, NULL, 10) : 0; i > 0; i--) {
        void **node = fresh(16 + (size_t)i % 3 * 16);
        node[0] = list;
        list = node;
    }
    if (strcmp(line, "churn") == 0) {
        churn_start((struct churn){malloc, malloc, realloc, free, 64});
    }
    return (size_t)getpid();
}

int main(void)
{
    list = fresh(16); /* a static musl has no heap until then */
    sem_init(&planted, 0, 0);
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        if (strncmp(line, "entry ", 6) == 0) {
            size_t i = strtoul(line + 6, NULL, 10) % ENTRIES;
            host_say("%zu %zu", (size_t)~entries[i].inverted, entries[i].size);
        } else {
            size_t answer = obey(line);
            scrub();
            host_say("%zu", answer);
        }
    }
    return 0;
}

/* A heap whose every block is written down, for a jemalloc that is preloaded or linked in.
 *
 *   plant      blocks of many sizes and alignments, from three threads and through a cache and an
 *              arena of its own; frees every third, and answers with their number
 *   entry N    "address size" of one of them; the size is 0 if it was freed
 *   allocated  stats.allocated
 *   lose       leaks blocks, and answers with their bytes
 *   lodge      blocks that only a block from $SECOND_MALLOC points to
 *   churn      threads come, go, allocate, resize and free from now on, and lose nothing
 *   linger     a thread frees a block that points to `stock`, and from then on counts as busy
 *   fork       the child answers from here on, with its pid first
 *   hook       gives the first arena extent hooks that only jemalloc points to
 *   skew       adds 1 GiB to jemalloc's count of active pages
 *   shift      moves the address in a large block's descriptor by 4 bytes
 *   unlist     leaves this thread's cache as a build without statistics has it; nothing may follow
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/wait.h>

#include "tests/hosts/churn.h"
#include "tests/hosts/ledger.h"

enum {
    ENTRIES = 8192,
    LOST = 300
};

static int (*control)(const char *, void *, size_t *, void *, size_t);
static void *(*allocate_with)(size_t, int);
static void (*free_with)(void *, int);

static void *volatile kept[ENTRIES];
static struct {
    uintptr_t inverted; /* so that it holds nothing */
    size_t size;
} entries[ENTRIES];
static size_t count;
static sem_t planted;
static void **volatile lodging;

static void *find(const char *name)
{
    char prefixed[64];
    snprintf(prefixed, sizeof prefixed, "%s%s", getenv("PREFIX") ? getenv("PREFIX") : "", name);
    return dlsym(RTLD_DEFAULT, prefixed);
}

static size_t read_control(const char *name, size_t size)
{
    size_t value = 0;
    if (control(name, &value, &size, NULL, 0) != 0) {
        _exit(92);
    }
    return value;
}

static void plant(int flags)
{
    size_t first = count;
    for (size_t size = 1; size < 3000000; size += size / 4 + 1) {
        for (int i = 0; i < (size < 1000 ? 24 : size < 100000 ? 6 : 2); i++) {
            int lg_alignment = i == 1 ? (int)(size % 18) : 0;
            kept[count] = allocate_with(size, flags | lg_alignment);
            entries[count].inverted = ~(uintptr_t)kept[count];
            entries[count].size = size_of(kept[count]);
            count++;
        }
    }
    for (size_t i = first; i < count; i += 3) {
        free_with(kept[i], flags & 0xfff00);
        entries[i].size = 0; /* its pointer stays, and dangles */
    }
}

static void *plant_and_wait(void *unused)
{
    plant(0);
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
    /* The flags are MALLOCX_TCACHE() and MALLOCX_ARENA(). */
    plant((int)(read_control("tcache.create", sizeof(unsigned)) + 2) << 8 |
          (int)(read_control("arenas.create", sizeof(unsigned)) + 1) << 20);
    plant(0);
    return count;
}

/* Each is last pointed to by a block that is then freed, into a cache, a slab or dirty pages. */
static NOINLINE size_t lose(void)
{
    static const size_t sizes[] = {8, 200, 5000, 20000, 300000};
    void **parents[LOST];
    size_t bytes = 0;
    for (size_t i = 0; i < LOST; i++) {
        parents[i] = fresh(i % 50 == 0 ? 70000 : 640);
        parents[i][0] = fresh(sizes[i < 10 ? i % 5 : i % 2]);
        bytes += size_of(parents[i][0]);
    }
    for (size_t i = 0; i < LOST; i++) {
        free(host_keep(parents[i]));
    }
    return bytes;
}

static NOINLINE void lodge(void)
{
    lodging =
        ((void *(*)(size_t))dlsym(RTLD_DEFAULT, getenv("SECOND_MALLOC")))(LOST * sizeof(void *));
    for (size_t i = 0; i < LOST; i++) {
        lodging[i] = fresh(i * 100);
    }
}

static void *cleared(size_t size)
{
    return calloc(1, size);
}

static NOINLINE void hook(void)
{
    const size_t size = 9 * sizeof(void *);
    void *original = NULL;
    control("arena.0.extent_hooks", &original, &(size_t){sizeof original}, NULL, 0);
    void *copy = memcpy(fresh(size), original, size);
    control("arena.0.extent_hooks", NULL, NULL, &copy, sizeof copy);
}

static size_t become_child(void)
{
    if (fork() != 0) {
        wait(NULL);
        _exit(0);
    }
    return (size_t)getpid();
}

void *stock;

static NOINLINE void cache_pointer_to_stock(void)
{
    stock = calloc(1, 1 << 20);
    void **block = host_keep(malloc(64));
    block[4] = stock;
    free(host_keep(block));
}

static void *linger(void *unused)
{
    cache_pointer_to_stock();
    scrub();
    sem_post(&planted);
    for (;;) {
        sched_yield();
    }
    return unused;
}

/* The structure that links the cache to its arena has two links of its own, two of the descriptor,
 * and the address of the bins. The word before the bins points back to it. */
static size_t unlist(void)
{
    uintptr_t *state = (uintptr_t *)read_control("thread.allocatedp", sizeof state);
    for (uintptr_t *slow = state - 128; slow < state; slow++) {
        if (slow[4] - (uintptr_t)state < 4096 && ((uintptr_t *)slow[4])[-1] == (uintptr_t)slow) {
            memset(slow, 0, 5 * sizeof *slow);
            return 1;
        }
    }
    return 0;
}

/* The descriptors follow the first arena, and each has its address in the second word. */
static void shift(void)
{
    uintptr_t *word = NULL;
    kept[0] = malloc(300000);
    control("experimental.arenas.0.pactivep", (void *)&word, &(size_t){sizeof word}, NULL, 0);
    while ((uintptr_t)word % 64 != sizeof *word || *word != (uintptr_t)kept[0]) {
        word++;
    }
    *word += 4;
}

static NOINLINE size_t obey(const char *line)
{
    if (strcmp(line, "unlist") == 0) {
        return unlist();
    }
    if (strcmp(line, "plant") == 0) {
        return plant_everywhere();
    }
    if (strcmp(line, "lose") == 0) {
        return lose();
    }
    if (strcmp(line, "fork") == 0) {
        return become_child();
    }
    if (strcmp(line, "lodge") == 0) {
        lodge();
    } else if (strcmp(line, "linger") == 0) {
        pthread_create(&(pthread_t){0}, NULL, linger, NULL);
        sem_wait(&planted);
    } else if (strcmp(line, "hook") == 0) {
        hook();
    } else if (strcmp(line, "shift") == 0) {
        shift();
    } else if (strcmp(line, "skew") == 0) {
        size_t *pages = NULL;
        control("experimental.arenas.0.pactivep", &pages, &(size_t){sizeof pages}, NULL, 0);
        *pages += (1 << 30) / (size_t)getpagesize();
    }
    if (strcmp(line, "churn") == 0) {
        churn_start((struct churn){cleared, malloc, realloc, free, 16});
    }
    control("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
    return read_control("stats.allocated", sizeof(size_t));
}

int main(void)
{
    control = find("mallctl");
    allocate_with = find("mallocx");
    free_with = find("dallocx");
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

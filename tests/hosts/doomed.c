/* A program to take cores of. It keeps 100 blocks of 1,000 bytes from a global and 50 of 2,008 from
 * a mapping, loses 10 of 3,000, and has a thread that waits inside a signal handler. Each line of
 * input changes what a core gets, or ends it.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/hosts/ledger.h"

enum {
    PAGE_MULTIPLE = 65536,
    LARGE_BYTES = 8 << 20,
    BUFFER_BYTES = 120008
};

void *kept[100];
char *buffer;
char *large;
void **mapped_roots;
static sem_t waiting;

static NOINLINE void wait_in_handler(int signal)
{
    (void)signal;
    sem_post(&waiting);
    for (;;) {
        pause();
    }
}

static NOINLINE void *raise_signal(void *unused)
{
    signal(SIGUSR1, wait_in_handler);
    raise(SIGUSR1);
    return host_keep(unused);
}

static NOINLINE void build(void)
{
    for (size_t i = 0; i < 100; i++) {
        kept[i] = fresh(1000);
    }
    buffer = (char *)fresh(BUFFER_BYTES);
    mapped_roots =
        mmap(NULL, PAGE_MULTIPLE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < 50; i++) {
        mapped_roots[i] = fresh(2008);
    }
    for (size_t i = 0; i < 10; i++) {
        fresh(3000);
    }
}

static void exclude_pages(void *start, size_t size)
{
    size_t page = (size_t)getpagesize();
    size_t lead = -(uintptr_t)start % page;
    madvise((char *)start + lead, (size - lead) / page * page, MADV_DONTDUMP);
}

/* As a sanitizer does for its shadow. */
static void reserve_address_space(void)
{
    size_t size = (size_t)1 << 45;
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    /* The gaps keep it from merging with a mapping that was written to. */
    mprotect(start + PAGE_MULTIPLE, size - 2 * (size_t)PAGE_MULTIPLE, PROT_READ | PROT_WRITE);
}

/* The block is too large for the thread's cache, so glibc aborts with the arena locked. */
static NOINLINE void free_twice(void)
{
    for (int i = 0; i < 2; i++) {
        free(host_keep(mapped_roots[20]));
    }
    host_say("survived");
}

static NOINLINE void overflow_and_free(void)
{
    memset(host_keep((char *)mapped_roots[20] + 2008), 'A', 8);
    free(host_keep(mapped_roots[20]));
}

int main(void)
{
    pthread_t thread;
    sem_init(&waiting, 0, 0);
    pthread_create(&thread, NULL, raise_signal, NULL);
    sem_wait(&waiting);
    build();
    scrub();
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL; host_say("done")) {
        if (strcmp(line, "exclude_roots") == 0) {
            exclude_pages(mapped_roots, PAGE_MULTIPLE);
        } else if (strcmp(line, "exclude_buffer") == 0) {
            exclude_pages(buffer, BUFFER_BYTES);
        } else if (strcmp(line, "exclude_large") == 0) {
            large = malloc(LARGE_BYTES);
            exclude_pages(large, LARGE_BYTES);
        } else if (strcmp(line, "exclude_chunks") == 0) {
            exclude_pages(kept[10], 80000);
        } else if (strcmp(line, "reserve") == 0) {
            reserve_address_space();
        } else if (strcmp(line, "free_twice") == 0) {
            free_twice();
        } else if (strcmp(line, "overflow") == 0) {
            overflow_and_free();
        }
    }
    return 0;
}

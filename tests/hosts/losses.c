/* Loses blocks in the way that each line of input names. Sizes are 8 more than a multiple of 16,
 * so that what is asked for is what is usable.
 */
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/hosts/host.h"
#include "tests/hosts/machine.h"

enum {
    GRAPH_NODES = 3000
};

struct node {
    struct node *edges[3];
};

static void *volatile kept[8];
static struct node *nodes[GRAPH_NODES];
static _Thread_local void *volatile in_tls;
static sem_t done;
static unsigned seed;

static struct node *make(size_t size, struct node *target)
{
    struct node *node = calloc(1, size);
    node->edges[0] = target;
    return host_keep(node);
}

/* Direct: 104, 120 and one of a ring of 136. Indirect: 3 of 40, 3 of 136, a ring of 2 of 56. */
static void shapes(void)
{
    make(104, make(40, make(40, make(40, NULL))));
    struct node *last = make(136, NULL);
    last->edges[0] = make(136, make(136, make(136, last)));
    last = make(56, NULL);
    last->edges[0] = make(56, last);
    make(120, last);
}

static void graph(void)
{
    for (size_t i = 0; i < GRAPH_NODES; i++) {
        nodes[i] = make(rand_r(&seed) % 500 == 0 ? 70008 : 24 + 16 * (rand_r(&seed) % 60), NULL);
    }
    for (size_t i = 0; i < GRAPH_NODES * 3 / 2; i++) {
        nodes[rand_r(&seed) % GRAPH_NODES]->edges[i % 3] = nodes[rand_r(&seed) % GRAPH_NODES];
    }
    memset(nodes + 20, 0, sizeof nodes - 20 * sizeof(struct node *));
    host_keep(nodes);
}

/* The allocator's pointers to a free chunk, or to the top, point into the block before it. */
__attribute__((noinline)) static void before_free_chunks(void)
{
    void *doomed[4];
    static const size_t sizes[] = {5000, 5000, 40, 300};
    for (size_t i = 0; i < 4; i++) {
        make(2008, NULL);
        doomed[i] = make(sizes[i], NULL);
    }
    make(2008, NULL);
    for (size_t i = 0; i < 4; i++) {
        free(doomed[i]);
    }
}

/* The only pointers lie in a block in the thread's cache, in a fast bin, and in another bin. */
static void in_free_memory(void)
{
    struct node *holders[10];
    for (size_t i = 0; i < 10; i++) {
        holders[i] = make(i < 9 ? 40 : 3000, NULL);
        ((void **)holders[i])[4] = make(2008, NULL);
        host_keep(holders[i]);
    }
    for (size_t i = 0; i < 10; i++) {
        free(holders[i]);
    }
}

__attribute__((noinline)) static void in_dead_stack(void)
{
    void *volatile frame[4096];
    frame[0] = make(2008, NULL);
    (void)frame;
}

__attribute__((noinline)) static void wipe_stack(void)
{
    char below[4096];
    explicit_bzero(below, sizeof below);
    machine_clear_registers();
}

static void *wait_after_losing(void *unused)
{
    in_dead_stack();
    before_free_chunks();
    wipe_stack();
    sem_post(&done);
    for (;;) {
        pause();
    }
    return unused;
}

static void on_waiting_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, wait_after_losing, NULL);
    sem_wait(&done);
}

static void *end_after_losing(void *unused)
{
    in_tls = make(2008, NULL);
    void *volatile local = make(2008, NULL);
    (void)local;
    free(make(40, NULL));
    return unused;
}

static void on_ended_threads(void)
{
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, end_after_losing, NULL);
    pthread_create(&threads[1], NULL, end_after_losing, NULL);
    pthread_detach(threads[0]);
    pthread_join(threads[1], NULL);
}

static void *cache_and_stay(void *unused)
{
    for (size_t i = 0; i < 8; i++) {
        kept[i] = make(40, NULL);
    }
    for (size_t i = 0; i < 8; i++) {
        free(kept[i]);
    }
    sem_post(&done);
    for (;;) {
        pause();
    }
    return unused;
}

/* Loses nothing. */
static void idle_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, cache_and_stay, NULL);
    sem_wait(&done);
}

/* Loses nothing, but lengthens the memory map. */
static void more_mappings(void)
{
    for (int i = 0; i < 40; i++) {
        host_keep(mmap(NULL, 4096, i % 2 != 0 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
                       -1, 0));
    }
}

/* The child answers from here on. */
static void fork_and_wait(void)
{
    int status = 0;
    if (fork() > 0) {
        wait(&status);
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    }
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*volatile run)(void);
    } ways[] = {{"shapes", shapes},
                {"graph", graph},
                {"before_free_chunks", before_free_chunks},
                {"in_free_memory", in_free_memory},
                {"in_dead_stack", in_dead_stack},
                {"on_waiting_thread", on_waiting_thread},
                {"on_ended_threads", on_ended_threads},
                {"idle_thread", idle_thread},
                {"more_mappings", more_mappings},
                {"fork", fork_and_wait}};
    seed = count > 1 ? (unsigned)atoi(arguments[1]) : 0;
    sem_init(&done, 0, 0);
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        for (size_t i = 0; i < sizeof ways / sizeof ways[0]; i++) {
            if (strcmp(line, ways[i].name) == 0) {
                ways[i].run();
            }
        }
        wipe_stack();
        host_say("%d", getpid());
    }
    return 0;
}

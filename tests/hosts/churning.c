/* Threads that allocate, map, fork, load libraries, take signals and end, all at once. Each frees
 * all the blocks of 777 bytes that it takes. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/hosts/profiled/steps.h"

enum {
    JOBS = 7
};

static atomic_bool stopping;
static pthread_key_t key;
static pthread_t threads[JOBS];
static _Atomic long turns[JOBS];

/* Another thread may be the one to free it. */
static void allocate(void)
{
    static void *_Atomic passed;
    errno = EDOM;
    for (int i = 0; i < 200; i++) {
        /* On two lines, since the CLI merges the sites of one. */
        void *block = host_keep(malloc(50));
        free(atomic_exchange(&passed, realloc(block, 777)));
    }
    free(atomic_exchange(&passed, NULL));
    CHECK(errno == EDOM);
}

static void map(void)
{
    void *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(munmap(pages, 8192) == 0);
}

static void fork_child(void)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        allocate();
        map();
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void load(void)
{
    void *library = dlopen("./libfirst.so", RTLD_LAZY);
    CHECK(library != NULL);
    free((*(void *(**)(void))dlsym(library, "plugin_allocate"))());
    CHECK(dlclose(library) == 0);
}

static void at_thread_exit(void *block)
{
    free(block);
    allocate();
}

static void *live_briefly(void *unused)
{
    pthread_setspecific(key, malloc(777));
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, live_briefly, NULL) == 0);
    pthread_join(thread, NULL);
}

/* malloc() is not safe in a handler, but mmap() is, and it enters the same hooks. */
static void on_signal(int number)
{
    (void)number;
    map();
}

static void interrupt(void)
{
    pthread_kill(threads[0], SIGUSR1);
    pthread_kill(threads[1], SIGUSR1);
}

static void *work(void *counter)
{
    static void (*const jobs[JOBS])(void) = {allocate, map,          allocate, fork_child,
                                             load,     start_thread, interrupt};
    _Atomic long *count = counter;
    while (!stopping) {
        jobs[count - turns]();
        usleep(++*count % 8 == 0 ? 2000 : 0);
    }
    return NULL;
}

static void start(void)
{
    stopping = false;
    for (int i = 0; i < JOBS; i++) {
        CHECK(pthread_create(&threads[i], NULL, work, &turns[i]) == 0);
    }
}

/* Returns once every thread has got on. */
static void progress(void)
{
    for (int i = 0; i < JOBS; i++) {
        for (long before = turns[i]; turns[i] < before + 3;) {
            usleep(500);
        }
    }
}

static void stop(void)
{
    stopping = true;
    for (int i = JOBS - 1; i >= 0; i--) {
        pthread_join(threads[i], NULL);
    }
}

int main(void)
{
    static const struct step steps[] = {STEP(start), STEP(progress), STEP(stop)};
    pthread_key_create(&key, at_thread_exit);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    return SERVE(steps);
}

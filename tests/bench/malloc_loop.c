/* Each line of input is "THREADS PAIRS". The answer is the CPU time of one pair of malloc and
 * free, in nanoseconds. The loop is 16 frames deep, and its sizes go from 16 to 264 bytes. */
#include <pthread.h>
#include <time.h>

#include "tests/hosts/host.h"

enum {
    MAX_THREADS = 8,
    DEPTH = 16
};

static long pairs;
static pthread_barrier_t start;

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void descend(int depth)
{
    if (depth > 0) {
        descend(depth - 1);
    }
    for (long i = depth == 0 ? pairs : 0; i > 0; i--) {
        free(host_keep(malloc(16 + (size_t)(i % 32) * 8)));
    }
}

static void *work(void *result)
{
    pthread_barrier_wait(&start);
    double before = cpu_ns();
    descend(DEPTH - 3);
    *(double *)result = (cpu_ns() - before) / (double)pairs;
    return NULL;
}

int main(void)
{
    host_say("ready");
    int count = 0;
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        if (sscanf(line, "%d %ld", &count, &pairs) != 2 || count < 1 || count > MAX_THREADS) {
            return 2;
        }
        pthread_t threads[MAX_THREADS];
        double results[MAX_THREADS];
        double sum = 0;
        pthread_barrier_init(&start, NULL, (unsigned)count);
        for (int i = 0; i < count; i++) {
            pthread_create(&threads[i], NULL, work, &results[i]);
        }
        for (int i = 0; i < count; i++) {
            pthread_join(threads[i], NULL);
            sum += results[i];
        }
        pthread_barrier_destroy(&start);
        host_say("%.3f", sum / count);
    }
    return 0;
}

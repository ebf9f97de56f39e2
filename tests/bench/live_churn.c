/* Each line of input is a number of pairs. The answer is the CPU time of one pair of free and
 * malloc, in nanoseconds. It keeps 8,000 blocks of 16 to 264 bytes alive, and allocates 12 frames
 * deep. It replaces the blocks in turn, from one stack. With an argument it picks the block, its
 * size and one of 16 stacks at random, so that the processor's caches and predictions fail. */
#include <stdint.h>
#include <time.h>

#include "tests/hosts/host.h"

enum {
    LIVE_BLOCKS = 8000
};

static void *blocks[LIVE_BLOCKS];
static bool is_random;

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

#define FRAME __attribute__((noinline, noipa)) static void *

#define CALLER(name, callee)                                                                       \
    FRAME name(uint64_t choice)                                                                    \
    {                                                                                              \
        return host_keep(callee(choice));                                                          \
    }

/* Two functions, each of which goes on to one of the two below. */
#define FORK(name, below, bit)                                                                     \
    FRAME name##_left(uint64_t choice)                                                             \
    {                                                                                              \
        return host_keep((below)[choice >> (bit)&1](choice));                                      \
    }                                                                                              \
    FRAME name##_right(uint64_t choice)                                                            \
    {                                                                                              \
        return host_keep((below)[choice >> (bit)&1](choice));                                      \
    }                                                                                              \
    static void *(*const volatile(name)[])(uint64_t) = {name##_left, name##_right};

FRAME allocate(uint64_t choice)
{
    return host_keep(malloc(16 + (choice >> 20) % 32 * 8));
}

CALLER(wrap, allocate)
CALLER(create, wrap)
CALLER(insert, create)
CALLER(append, create)
static void *(*const volatile first[])(uint64_t) = {insert, append};
FORK(second, first, 28)
FORK(third, second, 29)
FORK(fourth, third, 30)

/* With main() and the three frames above it, that makes 12. */
__attribute__((noinline)) static void churn(long pairs)
{
    static uint64_t state = 1;
    for (; pairs > 0; pairs--) {
        state = is_random ? state * 6364136223846793005U + 1442695040888963407U : state + 1;
        uint64_t choice = is_random ? state : state << 32 | (state / 3 % 32) << 20;
        void **block = &blocks[(choice >> 32) % LIVE_BLOCKS];
        free(*block);
        *block = fourth[choice >> 31 & 1](choice);
    }
}

int main(int count, char **arguments)
{
    (void)arguments;
    is_random = count > 1;
    churn(10L * LIVE_BLOCKS);
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        long pairs = atol(line);
        double before = cpu_ns();
        churn(pairs);
        host_say("%.3f", (cpu_ns() - before) / (double)pairs);
    }
    return 0;
}

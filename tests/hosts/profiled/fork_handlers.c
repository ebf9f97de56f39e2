/* A library whose fork handlers allocate, each time from a call site that is new to the profiler.
 */
#include <pthread.h>

#include "tests/hosts/host.h"

static void before(void)
{
    host_keep(malloc(4001));
}

static void after(void)
{
    host_keep(malloc(4002));
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(before, after, after);
}

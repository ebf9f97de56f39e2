/* A library to load later. -DNAME and -DSIZE tell its copies apart. */
#include <stdlib.h>

#include "tests/hosts/host.h"

#ifndef NAME
#define NAME plugin_allocates
#define SIZE 3001
#endif

__attribute__((noinline)) void *NAME(void)
{
    return host_keep(malloc(SIZE));
}

void *(*const plugin_allocate)(void) = NAME;

void plugin_free(void *block)
{
    free(block);
}

__attribute__((constructor)) static void plugin_starts(void)
{
    free(host_keep(malloc(SIZE + 1)));
}

/* A heap with one of each thing in it, and little else: a list, a leak and a large block. */
#include <stdlib.h>

#include "tests/hosts/host.h"

static void **volatile list;

int main(void)
{
    for (size_t i = 0; i < 6; i++) {
        void **node = calloc(1, i < 5 ? 24 << i : 4000);
        node[0] = list;
        list = i != 2 ? node : NULL;
    }
    host_say("ready");
    while (host_listen() != NULL) {
    }
    return 0;
}

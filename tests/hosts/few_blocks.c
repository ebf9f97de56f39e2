/* A heap with one of each thing in it, and little else: a list, a leak, a large block and one
 * that two globals share. */
#include <stdlib.h>

#include "tests/hosts/host.h"

static void **volatile list;
static void *volatile left;
static void *volatile right;

int main(void)
{
    for (size_t i = 0; i < 6; i++) {
        void **node = calloc(1, i < 5 ? 24 << i : 4000);
        node[0] = list;
        list = i != 2 ? node : NULL;
    }
    left = calloc(1, 280);
    right = left;
    host_say("ready");
    while (host_listen() != NULL) {
    }
    return 0;
}

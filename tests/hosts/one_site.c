/* One allocation in plain C: go tool pprof cannot search the line table of a C++ program. */
#include "tests/hosts/host.h"

__attribute__((noinline)) static void keep_block(void)
{
    host_keep(malloc(400000));
}

int main(void)
{
    host_say("ready");
    while (host_listen() != NULL) {
        keep_block();
        host_say("{}");
    }
    return 0;
}

/* On a line of input, one list gets a block of 8 MiB and, from two other functions, 75 and 25 MB
 * in small blocks. */
#include "tests/hosts/host.h"

void **list;

static void link_block(void **block)
{
    block[0] = list;
    list = host_keep(block);
}

__attribute__((noinline)) static void add_large(void)
{
    link_block(malloc(8 << 20));
}

__attribute__((noinline)) static void add_often(void)
{
    link_block(calloc(1, 1000));
}

__attribute__((noinline)) static void add_seldom(void)
{
    link_block(malloc(1000));
}

int main(void)
{
    host_say("ready");
    while (host_listen() != NULL) {
        add_large();
        for (int i = 0; i < 100000; i++) {
            if (i % 4 == 0) {
                add_seldom();
            } else {
                add_often();
            }
        }
        host_say("done");
    }
    return 0;
}

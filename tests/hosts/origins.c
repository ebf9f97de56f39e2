/* Keeps and loses blocks in named functions. Each line of input makes it do so once more. */
#include <sys/mman.h>

#include "tests/hosts/host.h"
#include "tests/hosts/machine.h"

enum {
    ROUND = 100
};

struct node {
    struct node *next;
    char payload[32];
};

struct node *cache;
void **bystander;

__attribute__((noinline)) static void remember(void)
{
    struct node *node = calloc(1, sizeof *node);
    node->next = cache;
    cache = host_keep(node);
}

__attribute__((noinline)) static void lose(void)
{
    memset(host_keep(malloc(200)), 0, 200);
}

__attribute__((noinline)) static void lose_large(void)
{
    memset(host_keep(malloc(5000)), 0, 5000);
}

__attribute__((noinline)) static void wipe_stack(void)
{
    char area[16384];
    explicit_bzero(area, sizeof area);
    machine_clear_registers();
}

__attribute__((noinline)) static void work(void)
{
    for (int i = 0; i < ROUND; i++) {
        lose_large();
        lose();
        remember();
    }
    host_keep(NULL);
}

/* The bystander has what a free list leaves behind: the address of the chunk after a block. It
 * also has the only pointer to another block, which happens to look the same. */
__attribute__((noinline)) static void plant_links(void)
{
    bystander = calloc(1, 72);
    bystander[0] = (char *)cache + 32;
    char *held = calloc(1, 88);
    bystander[1] = held + 80;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "unforked") == 0) {
        madvise(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                1 << 20, MADV_DONTFORK);
    }
    work();
    if (argc > 1 && strcmp(argv[1], "links") == 0) {
        plant_links();
    }
    wipe_stack();
    host_say("ready");
    while (host_listen() != NULL) {
        work();
        /* As text before the wipe, or the answer would leave a copy of the pointer behind. */
        static char newest[32];
        snprintf(newest, sizeof newest, "%#zx", (size_t)cache);
        wipe_stack();
        host_say("%s", newest);
    }
    return 0;
}

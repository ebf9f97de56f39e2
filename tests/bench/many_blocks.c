/* Usage: many_blocks SHAPE COUNT. Holds COUNT blocks, of which 10 million fill 1 GiB.
 *
 *   list    each points to the one allocated before it, and a global to the last
 *   random  one chain through all of them in random order, and each points to one more at random
 *   leaked  nothing points to any of them
 *
 * Answers "bytes" with the allocator's bytes in use, and any other line with the longest stall
 * since the last line, in nanoseconds.
 */
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <time.h>

#include "tests/hosts/host.h"

struct node {
    struct node *next;
    struct node *other;
    char text[]; /* without it the type would not fit the blocks, and they would get none */
};

static struct node *volatile head;

static void *allocate(size_t size)
{
    void *block = malloc(size);
    if (block == NULL) {
        perror("many_blocks");
        exit(1);
    }
    return host_keep(block);
}

static struct node *new_node(size_t number)
{
    size_t size = number % 10 < 3 ? 88 : 104;
    struct node *node = memset(allocate(size), 'x', size);
    *node = (struct node){0};
    return host_keep(node);
}

static void build_random(size_t count)
{
    struct node **nodes = allocate(count * sizeof(struct node *));
    for (size_t i = 0; i < count; i++) {
        size_t place = (size_t)random() % (i + 1);
        nodes[i] = place < i ? nodes[place] : NULL;
        nodes[place] = new_node(i);
    }
    for (size_t i = 0; i < count; i++) {
        *nodes[i] = (struct node){head, nodes[(size_t)random() % count]};
        head = nodes[i];
    }
    free(nodes);
}

static void build_in_order(size_t count, bool linked)
{
    for (size_t i = 0; i < count; i++) {
        struct node *node = new_node(i);
        if (linked) {
            node->next = head;
            head = node;
        }
    }
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t longest_stall_until_input(uint64_t last_ns)
{
    uint64_t longest_ns = 0;
    for (bool asked = false; !asked;) {
        asked = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 1) > 0;
        /* Too large for the thread's cache, so it waits for the arena's lock. */
        free(allocate(4096));
        uint64_t turn_ns = now_ns() - last_ns;
        longest_ns = turn_ns > longest_ns ? turn_ns : longest_ns;
        last_ns += turn_ns;
    }
    return longest_ns;
}

int main(int argc, char **argv)
{
    const char *shape = argc == 3 ? argv[1] : "";
    if (strcmp(shape, "random") == 0) {
        build_random(strtoul(argv[2], NULL, 10));
    } else if (strcmp(shape, "list") == 0 || strcmp(shape, "leaked") == 0) {
        build_in_order(strtoul(argv[2], NULL, 10), strcmp(shape, "list") == 0);
    } else {
        fputs("usage: many_blocks list|random|leaked COUNT\n", stderr);
        return 2;
    }
    /* Under Yama, gcore may trace only its own descendants and those that name an ancestor. */
    prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
    uint64_t start_ns = now_ns();
    host_say("ready");
    for (;;) {
        uint64_t stall_ns = longest_stall_until_input(start_ns);
        const char *line = host_listen();
        if (line == NULL) {
            return 0;
        }
        /* Before the answer, since a stall may begin as soon as that is out. */
        start_ns = now_ns();
        host_say("%" PRIu64, strcmp(line, "bytes") == 0 ? mallinfo2().uordblks : stall_ns);
    }
}

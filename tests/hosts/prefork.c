/* A server that loads its data and then forks three workers, of which each is told what to do.
 *
 *   fork          starts one more worker, and answers with its pid
 *   N pid         worker N, from 0, answers this and each of the following with its pid
 *   N leak        loses 2 MiB
 *   N hoard       keeps 20 MiB
 *   N drip        loses 64 KiB every 20 ms, until its next order
 *   N touch       writes to every page of the table
 *   N litter      leaves 4 MiB of whole free pages
 *   N quit
 *
 * With the argument "holes", the parent has 24 MiB of whole free pages before it forks. With
 * "lean", it loads nothing.
 */
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

enum {
    BLOCK_BYTES = 64 * 1024,
    BLOCKS_A_MIB = 16,
    SHARED_BYTES = 16 << 20,
    MAX_WORKERS = 8
};

void *table[32 * BLOCKS_A_MIB];
void *hoard[20 * BLOCKS_A_MIB];
void *fences[64];
static char *shared;
static int orders[MAX_WORKERS];
static int workers;

static void fill(void **blocks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        blocks[i] = memset(host_keep(malloc(BLOCK_BYTES)), 1, BLOCK_BYTES);
    }
}

static void litter(size_t mib)
{
    static void *blocks[24 * BLOCKS_A_MIB];
    static size_t fenced;
    fill(blocks, mib * BLOCKS_A_MIB);
    fill(&fences[fenced++], 1);
    for (size_t i = 0; i < mib * BLOCKS_A_MIB; i++) {
        free(blocks[i]);
        blocks[i] = NULL;
    }
}

static void obey(const char *order)
{
    static void *volatile lost[2 * BLOCKS_A_MIB];
    if (strcmp(order, "leak") == 0) {
        fill((void **)lost, sizeof lost / sizeof *lost);
        for (size_t i = 0; i < sizeof lost / sizeof *lost; i++) {
            lost[i] = NULL;
        }
    } else if (strcmp(order, "hoard") == 0) {
        fill(hoard, sizeof hoard / sizeof *hoard);
    } else if (strcmp(order, "touch") == 0) {
        for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
            memset(table[i], 2, BLOCK_BYTES);
        }
    } else if (strcmp(order, "litter") == 0) {
        litter(4);
    }
    host_say("%d", getpid());
    for (int i = 0; strcmp(order, "drip") == 0 && i < 4096; i++) {
        fill((void **)lost, 1);
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 20) > 0) {
            break;
        }
    }
}

static pid_t start_worker(void)
{
    int ends[2];
    pid_t child = workers < MAX_WORKERS && pipe(ends) == 0 ? fork() : -1;
    if (child < 0) {
        exit(1);
    }
    orders[workers++] = ends[1];
    if (child > 0) {
        close(ends[0]);
        return child;
    }
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);
    for (int i = 0; i < workers; i++) {
        close(orders[i]);
    }
    if (shared != NULL) {
        memset(shared, 2, SHARED_BYTES);
    }
    for (const char *order = ""; strcmp(order, "quit") != 0 && (order = host_listen()) != NULL;) {
        obey(order);
    }
    _exit(0);
}

static void load(void)
{
    fill(table, sizeof table / sizeof *table);
    shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(shared, 1, SHARED_BYTES);
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    signal(SIGCHLD, SIG_IGN);
    if (strcmp(mode, "lean") != 0) {
        load();
    }
    if (strcmp(mode, "holes") == 0) {
        litter(24);
    }
    while (workers < 3) {
        start_worker();
    }
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        if (strcmp(line, "fork") == 0) {
            host_say("%d", start_worker());
            continue;
        }
        char order[64];
        int size = snprintf(order, sizeof order, "%.60s\n", line + 2);
        if (write(orders[line[0] - '0'], order, (size_t)size) != size) {
            return 1;
        }
    }
    return 0;
}

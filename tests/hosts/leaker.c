/* Grows and shrinks on request, by MiB. It answers with what glibc counts as in use. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

enum {
    MIB = 1 << 20
};

struct order {
    struct order *next;
    char text[];
};

struct order *open_orders;

__attribute__((noinline)) static void take_orders(size_t mebibytes, size_t size)
{
    for (size_t i = 0; i < mebibytes * MIB / (size + 8); i++) {
        struct order *order = memset(malloc(size), 1, size);
        order->next = open_orders;
        open_orders = order;
    }
}

/* Keeps one in `one_in`, so that free() itself can give nothing back; none at 0. */
static void close_orders(size_t one_in)
{
    size_t count = 0;
    for (struct order **link = &open_orders; *link != NULL; count++) {
        struct order *order = *link;
        if (one_in != 0 && count % one_in == 0) {
            link = &order->next;
        } else {
            *link = order->next;
            free(order);
        }
    }
}

/* Uses the same free pages again and again. */
static _Noreturn void seesaw(void)
{
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    for (;;) {
        take_orders(8, 60000);
        close_orders(0);
        usleep(10000);
    }
}

/* Makes a snapshot cost a copy of every page. */
static void *scribble(void *unused)
{
    for (;;) {
        for (struct order *order = open_orders; order != NULL; order = order->next) {
            ((volatile char *)order->text)[0]++;
        }
        usleep(1000);
    }
    return unused;
}

static void spike(size_t mebibytes)
{
    munmap(mmap(NULL, mebibytes * MIB, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
           mebibytes * MIB);
}

/* The kernel refuses this while the process has a second thread. */
static void enter_own_namespace(void)
{
    int fd = open("/proc/self/ns/mnt", O_RDONLY);
    if (setns(fd, CLONE_NEWNS) != 0) {
        _exit(3);
    }
    close(fd);
}

/* The child leaks 4 MiB at each SIGUSR1. */
static void fork_idler(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    pid_t child = fork();
    for (int number = 0; child == 0 && sigwait(&signals, &number) == 0;) {
        take_orders(4, 4088);
    }
    host_say("%d", child);
}

static void obey(const char *line)
{
    size_t number = strtoul(line + strcspn(line, " "), NULL, 10);
    pthread_t thread;
    if (strncmp(line, "leak ", 5) == 0) {
        take_orders(number, 4088);
    } else if (strncmp(line, "crumbs ", 7) == 0) {
        take_orders(number, 24);
    } else if (strcmp(line, "thin") == 0) {
        close_orders(64);
    } else if (strcmp(line, "free") == 0) {
        close_orders(0);
        malloc_trim(0);
    } else if (strncmp(line, "spike ", 6) == 0) {
        spike(number);
    } else if (strcmp(line, "scribble") == 0) {
        pthread_create(&thread, NULL, scribble, NULL);
    } else if (strcmp(line, "setns") == 0) {
        enter_own_namespace();
    }
}

int main(int count, char **words)
{
    host_say("ready");
    if (count > 1 && strcmp(words[1], "seesaw") == 0) {
        seesaw();
    }
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        if (strcmp(line, "fork") == 0) {
            fork_idler();
            continue;
        }
        obey(line);
        struct mallinfo2 info = mallinfo2();
        host_say("%zu", info.uordblks + info.hblkhd);
    }
    return 0;
}

/* Does what each argument names, in turn, and then returns from main(). It wipes no stack, as a
 * real program would not. The steps that start a program take the rest of the arguments. */
/* build: -Wl,-z,now */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/hosts/host.h"

#define STEP __attribute__((noinline)) static void

static char **rest;
static void *volatile kept;
static volatile sig_atomic_t signals;

STEP lose_one(void)
{
    host_keep(malloc(100));
}

__attribute__((noinline)) static void *new_node(void *next)
{
    void **node = calloc(1, 40);
    node[0] = next;
    return host_keep(node);
}

/* 1 direct leak of 17 bytes, and 3 indirect ones of 40 from a function that has returned before. */
__attribute__((noinline)) static void lose_head(void *first)
{
    void **head = calloc(1, 17);
    head[0] = first;
    host_keep(head);
}

STEP lose_list(void)
{
    char room[32768];
    host_keep(room);
    lose_head(new_node(new_node(new_node(NULL))));
    free(host_keep(calloc(1, 8)));
}

/* Fills the stack that exit() is about to use with the address. */
STEP lose_in_dead_frame(void)
{
    void *volatile copies[256];
    void *block = malloc(333);
    for (size_t i = 0; i < sizeof copies / sizeof copies[0]; i++) {
        copies[i] = block;
    }
}

/* Leaves the address far down the stack only, where no later call reaches. */
STEP lose_far_down(void)
{
    char room[32768];
    host_keep(room);
    lose_in_dead_frame();
    free(host_keep(calloc(1, 8)));
}

/* Two stacks of one depth that differ in a single frame, each of which comes several times in a
 * row. */
STEP lose_often(void)
{
    lose_one();
    host_keep(NULL);
}

STEP lose_seldom(void)
{
    lose_one();
    host_keep(&rest);
}

STEP lose_by_turns(void)
{
    char room[32768];
    host_keep(room);
    for (volatile int i = 0; i < 100; i++) {
        void (*volatile lose)(void) = i % 10 < 7 ? lose_often : lose_seldom;
        lose();
    }
    free(host_keep(calloc(1, 8)));
}

STEP forbid_connect(void)
{
    struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter});
}

STEP keep(void)
{
    kept = malloc(77);
}

STEP forget(void)
{
    kept = NULL;
}

STEP forget_at_exit(void)
{
    atexit(forget);
}

STEP hold_and_exit(void)
{
    void *block = malloc(55);
    void (*volatile leave)(int) = exit;
    leave(0);
    host_keep(block);
}

STEP close_all(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        close(fd);
    }
}

static void end_at_once(int unused)
{
    (void)unused;
    _exit(0);
}

STEP end_in_handler(void)
{
    static char stack[16384];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = end_at_once, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
}

static void *wait_until_forgotten(void *unused)
{
    while (kept != NULL) {
        usleep(1000);
    }
    return unused;
}

static pthread_t thread;

STEP start_thread(void)
{
    pthread_create(&thread, NULL, wait_until_forgotten, NULL);
}

STEP join(void)
{
    forget();
    pthread_join(thread, NULL);
}

STEP fork_and_wait(void)
{
    int status = 0;
    if (fork() > 0) {
        wait(&status);
        exit(WIFEXITED(status) ? WEXITSTATUS(status) : 0);
    }
}

STEP spawn(void)
{
    posix_spawnp(NULL, rest[0], NULL, NULL, rest, environ);
    wait(NULL);
    exit(0);
}

STEP run_by_vfork(void)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork) */
    if (vfork() == 0) {
        execv(rest[0], rest);
        _exit(127);
    }
    wait(NULL);
    exit(0);
}

STEP run_by_system(void)
{
    /* NOLINTNEXTLINE(cert-env33-c) */
    exit(system(rest[0]) == 0 ? 0 : 1);
}

static void count_signal(int unused)
{
    (void)unused;
    signals++;
}

/* Answers each line with how many SIGRTMIN have come. They queue, so none is merged. */
STEP count_signals(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
    host_say("ready");
    while (host_listen() != NULL) {
        host_say("%d", signals);
    }
}

static bool take_short_step(const char *name)
{
    if (strcmp(name, "exit") == 0) {
        exit(0);
    } else if (strcmp(name, "_exit") == 0) {
        _exit(0);
    } else if (strcmp(name, "_Exit") == 0) {
        _Exit(0);
    } else if (strcmp(name, "quick_exit") == 0) {
        quick_exit(0);
    } else if (strcmp(name, "pthread_exit") == 0) {
        pthread_exit(NULL);
    } else if (strcmp(name, "raw_exit") == 0) {
        syscall(SYS_exit_group, 0);
    } else if (strcmp(name, "fail") == 0) {
        exit(7);
    } else if (strcmp(name, "kill") == 0) {
        raise(SIGTERM);
    } else if (strcmp(name, "join_at_exit") == 0) {
        return atexit(join) == 0;
    } else if (strcmp(name, "drop_preload") == 0) {
        return unsetenv("LD_PRELOAD") == 0;
    } else if (strcmp(name, "print") == 0) {
        return printf("next descriptor: %d\n", open("/dev/null", O_RDONLY)) > 0;
    }
    return false;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*volatile run)(void);
    } steps[] = {{"lose_one", lose_one},
                 {"lose_list", lose_list},
                 {"lose_in_dead_frame", lose_in_dead_frame},
                 {"lose_far_down", lose_far_down},
                 {"lose_by_turns", lose_by_turns},
                 {"forbid_connect", forbid_connect},
                 {"keep", keep},
                 {"forget_at_exit", forget_at_exit},
                 {"hold_and_exit", hold_and_exit},
                 {"close_all", close_all},
                 {"end_in_handler", end_in_handler},
                 {"thread", start_thread},
                 {"fork", fork_and_wait},
                 {"spawn", spawn},
                 {"vfork", run_by_vfork},
                 {"system", run_by_system},
                 {"count_signals", count_signals}};
    for (int at = 1; at < count; at++) {
        rest = arguments + at + 1;
        bool is_known = take_short_step(arguments[at]);
        for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++) {
            if (strcmp(arguments[at], steps[i].name) == 0) {
                is_known = true;
                steps[i].run();
            }
        }
        if (!is_known) {
            return 2;
        }
    }
    return 0;
}

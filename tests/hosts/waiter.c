/* Waits in the way that its argument names. A wait that fails or ends early ends the program with
 * status 91. Those that can wait for input answer each line with "ok"; SIGUSR1 ends the others.
 * In "lock", it starts the program again as "poll".
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <time.h>
#include <ucontext.h>

#include "tests/hosts/host.h"

enum {
    LONG_S = 1000,
    TICK_MS = 50
};

static volatile sig_atomic_t woken;
static int epoll;

static void on_signal(int number)
{
    woken = number;
}

static void become_poller(int number)
{
    (void)number;
    execve("/proc/self/exe", (char *[]){"waiter", "poll", NULL}, environ);
}

static sigset_t only_waking_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    return set;
}

static int wait_for_input(const char *way)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    sigset_t mask = only_waking_signal();
    fd_set set = {0};
    FD_SET(STDIN_FILENO, &set);
    if (strcmp(way, "epoll_wait") == 0) {
        return epoll_wait(epoll, &(struct epoll_event){0}, 1, LONG_S * 1000);
    }
    if (strcmp(way, "epoll_pwait") == 0) {
        return epoll_pwait(epoll, &(struct epoll_event){0}, 1, -1, &mask);
    }
    if (strcmp(way, "ppoll") == 0) {
        return ppoll(&input, 1, NULL, &mask);
    }
    if (strcmp(way, "select") == 0) {
        return select(1, &set, NULL, NULL, &(struct timeval){LONG_S, 0});
    }
    return poll(&input, 1, LONG_S * 1000);
}

/* Says "tick" at each timeout. */
static void tick(void)
{
    while (epoll_wait(epoll, &(struct epoll_event){0}, 1, TICK_MS) == 0) {
        host_say("tick");
    }
    _exit(host_listen() == NULL ? 0 : 91);
}

static void tick_in_coroutine(void)
{
    static char stack[65536];
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, tick, 0);
    setcontext(&context);
}

static void *serve(void *way)
{
    while (wait_for_input(way) == 1) {
        sigset_t mask;
        sigprocmask(SIG_BLOCK, NULL, &mask);
        if (host_listen() == NULL) {
            _exit(0);
        }
        host_say(sigisemptyset(&mask) ? "ok" : "the mask has changed");
    }
    _exit(91);
}

int main(int count, char **arguments)
{
    char *way = arguments[count - 1];
    sigset_t mask = only_waking_signal();
    epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){.events = EPOLLIN});
    signal(SIGUSR1, on_signal);
    sigprocmask(strncmp(way, "sig", 3) == 0 ? SIG_BLOCK : SIG_UNBLOCK, &mask, NULL);
    prctl(PR_SET_DUMPABLE, strcmp(way, "undumpable") != 0);
    host_say("ready");
    if (strcmp(way, "nanosleep") == 0) {
        nanosleep(&(struct timespec){LONG_S, 0}, NULL);
    } else if (strcmp(way, "sigtimedwait") == 0) {
        woken = sigtimedwait(&mask, NULL, &(struct timespec){LONG_S, 0});
    } else if (strcmp(way, "sigsuspend") == 0) {
        sigemptyset(&mask);
        sigsuspend(&mask);
    } else if (strcmp(way, "lock") == 0) {
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        signal(SIGUSR1, become_poller);
        pthread_mutex_lock(&lock);
        pthread_mutex_lock(&lock);
    } else if (strcmp(way, "coroutine") == 0) {
        tick_in_coroutine();
    } else if (strcmp(way, "without_main") == 0) {
        pthread_create(&(pthread_t){0}, NULL, serve, way);
        pthread_exit(NULL);
    } else {
        serve(way);
    }
    return woken == SIGUSR1 ? 0 : 91;
}

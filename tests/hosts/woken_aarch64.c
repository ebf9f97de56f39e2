/* Waits in epoll_wait(), which each SIGUSR1 and nothing else must end. Says a line for each. */
#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>

#include "tests/hosts/host.h"

static volatile sig_atomic_t signals;

static void on_signal(int number)
{
    signals += number == SIGUSR1;
}

int main(void)
{
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){.events = EPOLLIN});
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    host_say("ready");
    for (int woken = 0; epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) < 0;) {
        host_say("%s", errno == EINTR && signals == ++woken ? "woken" : "failed without a signal");
    }
    return 0;
}

/* Waits for a line of input in a signal handler, which has interrupted what its argument names:
 *
 *   malloc       the code of malloc() or free(), with the arena locked
 *   brk          the return from a system call of theirs
 *   sigprocmask  the call that unblocked the signal; no lock is held
 *   poll         a wait; no lock is held
 */
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/time.h>

#include "tests/hosts/host.h"
#include "tests/hosts/machine.h"

static const char *place;
static volatile sig_atomic_t done;

static bool is_wanted(const unsigned char *pc)
{

    if (strcmp(place, "malloc") == 0) {
        return (uintptr_t)malloc - (uintptr_t)pc < 4096;
    }
    return machine_is_behind_call(pc);
}

static void on_alarm(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    const unsigned char *pc = machine_pc(context);
    if (!done && is_wanted(pc)) {
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        host_say("ready");
        host_listen();
        done = true;
    }
}

static void *nothing(void *unused)
{
    return unused;
}

int main(int count, char **arguments)
{
    place = arguments[count - 1];
    /* glibc locks only once there has been a second thread. */
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
    mallopt(M_TRIM_THRESHOLD, 0);
    mallopt(M_TOP_PAD, 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO}, NULL);
    if (strcmp(place, "sigprocmask") == 0) {
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &before);
        raise(SIGALRM);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return !done;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    while (!done) {
        if (strcmp(place, "poll") == 0) {
            poll(NULL, 0, 10);
        } else {
            free(host_keep(malloc(100000)));
        }
    }
    return 0;
}

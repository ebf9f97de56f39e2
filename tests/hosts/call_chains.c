/* Threads that rest in known chains of calls. */
/* build: -fomit-frame-pointer */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "tests/hosts/host.h"

/* The statement after each call keeps it from becoming a jump. */
#define OWN_FRAME __attribute__((noinline)) static
#define INLINED __attribute__((always_inline)) static inline

static sem_t arrived;
static volatile int returns;
static volatile bool is_spinning;

OWN_FRAME void rest(void)
{
    sem_post(&arrived);
    pause();
    returns++;
}

INLINED void inner_inline(void)
{
    rest(); /* in inner_inline */
    returns++;
}

INLINED void outer_inline(void)
{
    inner_inline(); /* in outer_inline */
    returns++;
}

OWN_FRAME void *sleeper(void *unused)
{
    outer_inline(); /* in sleeper */
    returns++;
    return unused;
}

OWN_FRAME void on_signal(int signal)
{
    rest();
    returns += signal;
}

OWN_FRAME void crash(volatile int *nowhere)
{
    *nowhere = 1; /* in crash */
}

OWN_FRAME void *signalled(void *unused)
{
    crash(host_keep(unused));
    returns++;
    return unused;
}

OWN_FRAME void spin(void)
{
    for (is_spinning = true; is_spinning;) {
    }
}

OWN_FRAME void *spinner(void *unused)
{
    spin();
    returns++;
    return unused;
}

OWN_FRAME void descend(int depth)
{
    if (depth > 0) {
        descend(depth - 1);
    } else {
        rest();
    }
    returns++;
}

OWN_FRAME void *diver(void *unused)
{
    descend(2000);
    return unused;
}

static void start(void *(*run)(void *), const char *name)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    pthread_setname_np(thread, name);
}

int main(void)
{
    sem_init(&arrived, 0, 0);
    signal(SIGSEGV, on_signal);
    start(sleeper, "sleeper");
    start(signalled, "signalled");
    start(diver, "diver");
    start(sleeper, "a) R \xff\033[2J\n");
    for (int i = 0; i < 4; i++) {
        sem_wait(&arrived);
    }
    host_say("ready");
    while (host_listen() != NULL) {
        start(spinner, "spinner");
        while (!is_spinning) {
            usleep(1000);
        }
        host_say("spinning");
    }
    return 0;
}

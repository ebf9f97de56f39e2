#include "agent/track/forks.h"

#include <pthread.h>

#include "agent/track/imports.h"
#include "agent/track/unwinder.h"

static void (*child_handler)(void);

static void before_fork(void)
{
    imports_before_fork();
    unwinder_before_fork();
}

static void after_fork(void)
{
    unwinder_after_fork();
    imports_after_fork();
}

static void after_fork_in_child(void)
{
    after_fork();
    child_handler();
}

static void register_handlers(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void forks_follow(void (*in_child)(void))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    child_handler = in_child;
    pthread_once(&once, register_handlers);
}

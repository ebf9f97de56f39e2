#include "agent/runtime/lock.h"

#include <pthread.h>

/* The static initialisers of glibc and musl are all zeros. */
_Static_assert(sizeof(pthread_mutex_t) <= sizeof(struct lock), "a mutex must fit");
_Static_assert(sizeof(pthread_cond_t) <= sizeof(struct condition), "a condition must fit");

void lock_take(struct lock *lock)
{
    pthread_mutex_lock((pthread_mutex_t *)lock);
}

bool lock_try(struct lock *lock)
{
    return pthread_mutex_trylock((pthread_mutex_t *)lock) == 0;
}

void lock_give(struct lock *lock)
{
    pthread_mutex_unlock((pthread_mutex_t *)lock);
}

void condition_wait(struct condition *condition, struct lock *lock)
{
    pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)lock);
}

void condition_signal(struct condition *condition)
{
    pthread_cond_signal((pthread_cond_t *)condition);
}

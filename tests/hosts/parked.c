/* Waits for ever for a "condition", a "semaphore" or a "join". With "setuid" it changes its user at
 * each line of input.
 */
#include <pthread.h>
#include <semaphore.h>

#include "tests/hosts/host.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* An attach does not borrow a thread that waits for a lock. */
static void *wait_for_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    return unused;
}

int main(int count, char **arguments)
{
    const char *way = arguments[count - 1];
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    sem_t semaphore;
    pthread_t thread;
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&lock);
    host_say("ready");
    if (strcmp(way, "condition") == 0) {
        pthread_cond_wait(&condition, &lock); /* NOLINT(bugprone-spurious*,cert-con*) */
    } else if (strcmp(way, "semaphore") == 0) {
        sem_wait(&semaphore);
    } else if (strcmp(way, "join") == 0) {
        pthread_create(&thread, NULL, wait_for_lock, NULL);
        pthread_join(thread, NULL);
    }
    while (strcmp(way, "setuid") == 0 && host_listen() != NULL) {
        host_say("%d", setuid(4321));
    }
    return 91;
}

/* Holds a recursive mutex while it waits, and starts no thread. Before glibc 2.34 it can do so
 * without libpthread, whose absence makes these calls do nothing.
 */
#include <pthread.h>

#include "tests/hosts/host.h"

int main(void)
{
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_lock(&lock);
    host_say("ready");
    while (host_listen() != NULL) {
        host_say("%d", pthread_mutex_unlock(&lock));
        pthread_mutex_lock(&lock);
    }
    return 0;
}

/* Needs a preloaded jemalloc, whose lock for mallctl() a thread keeps for as long as it is told.
 *
 *   hold      that thread makes an arena, and waits in the hook that gives it memory
 *   release   it goes on, and ends
 *   wrapped   a call for which a preloaded agent's threads leave
 */
/* build: -ldl */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "tests/hosts/host.h"

static sem_t entered;
static sem_t released;

static void *wait_and_fail(void)
{
    sem_post(&entered);
    while (sem_wait(&released) != 0) {
    }
    sem_post(&released);
    return NULL;
}

static void *make_arena(void *unused)
{
    static void *(*hooks[9])(void) = {wait_and_fail};
    int (*control)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    unsigned arena = 0;
    control("arenas.create", &arena, &(size_t){sizeof arena}, (void *)&(void *){(void *)hooks},
            sizeof(void *));
    return unused;
}

int main(void)
{
    pthread_t thread = 0;
    sem_init(&entered, 0, 0);
    sem_init(&released, 0, 0);
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        int status = 0;
        if (strcmp(line, "hold") == 0) {
            status = pthread_create(&thread, NULL, make_arena, NULL);
            while (sem_wait(&entered) != 0) {
            }
        } else if (strcmp(line, "release") == 0) {
            sem_post(&released);
            status = pthread_join(thread, NULL);
        } else {
            status = prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0);
        }
        host_say("%d", status);
    }
    return 0;
}

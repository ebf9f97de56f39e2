/* Loads and unloads a library, starts threads and forks, each without pause on a thread of its own,
 * under a fast timer. It answers each line with "ok" once all three have made progress.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/hosts/host.h"

static atomic_uint progress;

static void *allocate(void *unused)
{
    free(host_keep(malloc(5000)));
    return unused;
}

static void *load_libraries(void *unused)
{
    for (void *library = NULL; (library = dlopen("libm.so.6", RTLD_NOW)) != NULL; progress |= 1) {
        dlclose(library);
    }
    _exit(92);
    return unused;
}

static void *start_threads(void *unused)
{
    for (pthread_t thread; pthread_create(&thread, NULL, allocate, NULL) == 0; progress |= 2) {
        pthread_join(thread, NULL);
    }
    _exit(93);
    return unused;
}

static void *fork_children(void *unused)
{
    for (int status = 0; status == 0; progress |= 4) {
        pid_t child = fork();
        if (child == 0) {
            _exit(allocate(NULL) != NULL);
        }
        status = waitpid(child, &status, 0) == child ? status : -1;
    }
    _exit(94);
    return unused;
}

static void on_alarm(int number)
{
    (void)number;
}

int main(void)
{
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    pthread_create(&(pthread_t){0}, NULL, load_libraries, NULL);
    pthread_create(&(pthread_t){0}, NULL, start_threads, NULL);
    pthread_create(&(pthread_t){0}, NULL, fork_children, NULL);
    host_say("ready");
    while (host_listen() != NULL) {
        for (progress = 0; progress != 7;) {
            sched_yield();
        }
        host_say("ok");
    }
    _exit(0);
}

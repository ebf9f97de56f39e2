/* Links the agent, and gets in its way as each line says. It answers with 0 or an errno.
 *
 *   lock, unlock   takes the lock that its registered command `locked` needs
 *   wrapped        a call for which the agent's threads leave
 *   drop           gives up all capabilities
 *   keep           PR_SET_KEEPCAPS
 *   lower, raise   its effective capabilities
 *   filter         tries to put all threads under a filter that would kill on a call of the agent's
 *                  Its registered command `filter` does the same, and says the errno.
 *   actions        answers with the number of calls of its own sigaction()
 *   allocate SIZE  always from the same stack
 *   stop           hpcmd_stop()
 *   jam            a thread keeps the lock of glibc's main arena
 *   list           a thread stays in a callback of dl_iterate_phdr()
 *   open PATH      a thread calls dlopen(), and is not waited for
 *   churn          a thread loads and unloads a library, and pthread_create() calls dlsym()
 *   trap           malloc_info() waits until "free"
 *   trapped        answers once it does
 *   raw            a thread runs the command malloc_info --raw
 *   execute        runs a command itself
 *   release        that thread goes on, and ends
 *   exec           a signal handler that has interrupted malloc executes this program again
 *   children       answers with the errno of a wait() for any kind of child
 *   end            the main thread ends just as the agent starts its next thread
 */
/* build: LINK_AGENT -ldl -rdynamic */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/hpcmd.h"
#include "tests/hosts/host.h"

enum {
    PAYLOAD_BYTES = 8 << 20
};

void *payload;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t entered;
static sem_t released;
static pthread_t thread;
static pthread_t main_thread;
static _Atomic bool is_ending;
static _Atomic bool is_churning;
static _Atomic bool has_trap;
static _Atomic int actions;

static void run_locked(const char *params, struct hpcmd_reply *reply, void *context)
{
    (void)params;
    (void)reply;
    (void)context;
    if (pthread_mutex_trylock(&lock) != 0) {
        host_say("waiting");
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}

static void await_release(void)
{
    sem_post(&entered);
    sem_wait(&released);
    sem_post(&released);
}

static ssize_t write_late(void *cookie, const char *data, size_t size)
{
    (void)cookie;
    (void)data;
    await_release();
    return (ssize_t)size;
}

static ssize_t write_with_signal(void *cookie, const char *data, size_t size)
{
    (void)cookie;
    (void)data;
    raise(SIGUSR1);
    return (ssize_t)size;
}

/* malloc_stats() prints under the lock. */
static void call_under_malloc(cookie_write_function_t *function)
{
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = function});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
}

static void *jam(void *unused)
{
    call_under_malloc(write_late);
    return unused;
}

static int visit_late(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)module;
    (void)size;
    (void)context;
    await_release();
    return 1;
}

static void *list(void *unused)
{
    dl_iterate_phdr(visit_late, NULL);
    return unused;
}

static void *open_library(void *path)
{
    return dlopen(path, RTLD_NOW);
}

static void *churn(void *unused)
{
    for (is_churning = true;; usleep(50)) {
        dlclose(dlopen("libm.so.6", RTLD_NOW));
    }
    return unused;
}

int malloc_info(int options, FILE *stream)
{
    (void)options;
    (void)stream;
    sem_post(&entered);
    while (has_trap) {
        usleep(10000);
    }
    return 0;
}

static void *report(void *unused)
{
    hpcmd_execute("malloc_info", "{\"raw\":true}", NULL, NULL);
    return unused;
}

static int set_effective(bool is_all)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    syscall(SYS_capget, &header, sets);
    sets[0].effective = is_all ? sets[0].permitted : 0;
    return (int)syscall(SYS_capset, &header, sets);
}

static int hold(void *(*run)(void *))
{
    sem_init(&entered, 0, 0);
    sem_init(&released, 0, 0);
    return pthread_create(&thread, NULL, run, NULL) + sem_wait(&entered);
}

static void execute_again(int signal)
{
    (void)signal;
    execl("/proc/self/exe", "obstinate", NULL);
}

static int filter_all_threads(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_accept4, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                        &(struct sock_fprog){sizeof filter / sizeof filter[0], filter});
}

static void run_filter(const char *params, struct hpcmd_reply *reply, void *context)
{
    (void)params;
    (void)reply;
    (void)context;
    host_say("%d", filter_all_threads() == 0 ? 0 : errno);
}

int sigaction(int signal, const struct sigaction *action, struct sigaction *before)
{
    static int (*original)(int, const struct sigaction *, struct sigaction *);
    if (original == NULL) {
        original = dlsym(RTLD_NEXT, "sigaction");
    }
    actions++;
    return original(signal, action, before);
}

static void *(*late_start)(void *);

/* glibc has counted this thread by now, and the agent has not yet taken that back. */
static void *start_after_main(void *context)
{
    sem_post(&released);
    pthread_join(main_thread, NULL);
    return late_start(context);
}

int pthread_create(pthread_t *made, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *context)
{
    /* Mostly once, since dlsym() waits for a dlopen(). */
    static int (*original)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    if (original == NULL || is_churning) {
        original = dlsym(RTLD_NEXT, "pthread_create");
    }
    late_start = run;
    return original(made, attributes, is_ending ? start_after_main : run, context);
}

static void end_with_next_thread(void)
{
    sem_init(&released, 0, 0);
    main_thread = pthread_self();
    is_ending = true;
    host_say("0");
    sem_wait(&released);
    pthread_exit(NULL);
}

static int obstruct(const char *line)
{
    static char path[256];
    if (strcmp(line, "lock") == 0) {
        return pthread_mutex_lock(&lock);
    }
    if (strcmp(line, "unlock") == 0) {
        return pthread_mutex_unlock(&lock);
    }
    if (strcmp(line, "jam") == 0 || strcmp(line, "list") == 0) {
        return hold(line[0] == 'j' ? jam : list);
    }
    if (sscanf(line, "open %255s", path) == 1) {
        return pthread_create(&thread, NULL, open_library, path);
    }
    if (strcmp(line, "churn") == 0) {
        return pthread_create(&thread, NULL, churn, NULL);
    }
    if (strcmp(line, "raw") == 0) {
        return pthread_create(&thread, NULL, report, NULL);
    }
    if (strcmp(line, "trapped") == 0) {
        return sem_wait(&entered);
    }
    if (strcmp(line, "trap") == 0 || strcmp(line, "free") == 0) {
        has_trap = line[0] == 't';
        return sem_init(&entered, 0, 0);
    }
    if (strcmp(line, "release") == 0) {
        return sem_post(&released) + pthread_join(thread, NULL);
    }
    if (strcmp(line, "exec") == 0) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = execute_again}, NULL);
        call_under_malloc(write_with_signal);
    }
    if (strcmp(line, "end") == 0) {
        end_with_next_thread();
    }
    return -1;
}

static __attribute__((noinline)) int allocate(size_t size)
{
    return host_keep(malloc(size)) != NULL ? 0 : -1;
}

static int obey(const char *line)
{
    if (strcmp(line, "wrapped") == 0) {
        return prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0);
    }
    if (strcmp(line, "drop") == 0) {
        return (int)syscall(SYS_capset,
                            &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0},
                            (struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]){0});
    }
    if (strcmp(line, "keep") == 0) {
        return prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    }
    if (strcmp(line, "lower") == 0 || strcmp(line, "raise") == 0) {
        return set_effective(line[0] == 'r');
    }
    if (strcmp(line, "execute") == 0) {
        struct hpcmd_error error;
        int status = hpcmd_execute("maps", NULL, NULL, &error);
        errno = status != 0 && strcmp(error.code, "busy") == 0 ? EBUSY : EINVAL;
        return status;
    }
    if (strcmp(line, "filter") == 0) {
        return filter_all_threads();
    }
    if (strcmp(line, "actions") == 0) {
        errno = actions;
        return actions;
    }
    if (strncmp(line, "allocate ", 9) == 0) {
        return allocate(strtoul(line + 9, NULL, 10));
    }
    if (strcmp(line, "stop") == 0) {
        errno = EBUSY;
        return hpcmd_stop(NULL);
    }
    if (strcmp(line, "children") == 0) {
        return waitpid(-1, NULL, __WALL | WNOHANG) < 0 ? -1 : 0;
    }
    return obstruct(line);
}

int main(void)
{
    /* More than a pipe and a socket hold, so that a dump can stall. */
    payload = memset(malloc(PAYLOAD_BYTES), 1, PAYLOAD_BYTES);
    hpcmd_register("locked", "Takes a lock.", run_locked, NULL, NULL);
    hpcmd_register("filter", "Installs a filter.", run_filter, NULL, NULL);
    sigaction(SIGUSR1, NULL, NULL);
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        errno = EINVAL;
        host_say("%d", obey(line) == 0 ? 0 : errno);
    }
    return 0;
}

/* Scenes about descriptors, signals, threads and child processes. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/hosts/machine.h"
#include "tests/hosts/scene.h"

static void open_files(void)
{
    for (int i = 0; i < 12; i++) {
        int fd = open("/dev/null", O_RDONLY);
        host_say("open: %d", fd);
    }
}

static void close_all(void)
{
    closefrom(3);
    FILE *files[12];
    for (int i = 0; i < 12; i++) {
        files[i] = tmpfile();
        fputs("kept", files[i]);
        fflush(files[i]);
    }
    checkpoint();
    for (int i = 0; i < 12; i++) {
        struct stat file = {0};
        fstat(fileno(files[i]), &file);
        host_say("%d holds %ld bytes", fileno(files[i]), (long)file.st_size);
    }
    open_files();
}

static void descriptors(void)
{
    checkpoint();
    open_files();
}

static void *outlive_main(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    checkpoint();
    printf("from the last thread\n");
    return NULL;
}

static void end_main(void)
{
    static pthread_t threads[2];
    threads[0] = pthread_self();
    printf("from main\n");
    pthread_create(&threads[1], NULL, outlive_main, &threads[0]);
    pthread_exit(NULL);
}

static void end_main_alone(void)
{
    printf("from main\n");
    checkpoint();
    pthread_exit(NULL);
}

/* A thread that does not block one of these would take it, and the process would end. */
static void read_signals(void)
{
    sigset_t set;
    sigprocmask(SIG_BLOCK, NULL, &set);
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        if (sigismember(&set, number) == 1 || action.sa_handler != SIG_DFL) {
            host_say("signal %d is not as usual", number);
        }
    }
    sigfillset(&set);
    sigdelset(&set, SIGKILL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_NONBLOCK);
    const int sent[] = {SIGHUP, SIGINT, SIGUSR1, SIGTERM, SIGRTMIN, SIGRTMAX};
    for (size_t i = 0; i < sizeof sent / sizeof *sent; i++) {
        kill(getpid(), sent[i]);
    }
    checkpoint();
    for (struct signalfd_siginfo info; read(fd, &info, sizeof info) > 0;) {
        host_say("signal %u", info.ssi_signo);
    }
}

static atomic_int child_signals;
static atomic_int handler_runs;

static void count_child_signal(int number)
{
    (void)number;
    child_signals++;
}

static void count_handler(void)
{
    handler_runs++;
}

static void say_children(void)
{
    say_result("wait", waitpid(-1, NULL, WNOHANG));
    host_say("SIGCHLD: %d, fork handlers: %d", child_signals, handler_runs);
}

static void watch_children(void)
{
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = count_child_signal}, NULL);
    pthread_atfork(count_handler, count_handler, count_handler);
}

static void hang_up(void)
{
    watch_children();
    fill_heap();
    checkpoint();
    say_children();
}

enum {
    LONG_BYTES = 1 << 20,
    CALLS = 7
};
static int sockets[CALLS][2];
static sem_t semaphore;
static char long_message[LONG_BYTES];
static long results[CALLS];

static void *block(void *slot)
{
    long *result = slot;
    int fd = sockets[result - results][0];
    char bytes[2];
    sigset_t set;
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    switch (result - results) {
    case 0:
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
        *result = epoll_wait(poller, &event, 1, 100000);
        break;
    case 1:
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 100},
                   sizeof(struct timeval));
        *result = read(fd, bytes, 1);
        break;
    case 2:
        *result = recv(fd, bytes, 2, MSG_WAITALL);
        break;
    case 3:
        *result = write(fd, long_message, LONG_BYTES);
        break;
    case 4:
        sigemptyset(&set);
        sigaddset(&set, SIGUSR1);
        *result = sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = 100});
        break;
    case 5:
        *result = sem_wait(&semaphore);
        break;
    default:
        *result = read(fd, bytes, 1);
    }
    shutdown(fd, SHUT_WR);
    return NULL;
}

static void blocking_calls(void)
{
    watch_children();
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    sem_init(&semaphore, 0, 0);
    pthread_t threads[CALLS];
    for (int i = 0; i < CALLS; i++) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[i]);
        send(sockets[i][1], "a", i == 2 ? 1 : 0, 0);
        pthread_create(&threads[i], NULL, block, &results[i]);
    }
    checkpoint();
    sem_post(&semaphore);
    kill(getpid(), SIGUSR1);
    for (int i = 0; i < CALLS; i++) {
        send(sockets[i][1], "b", 1, 0);
        for (char sink[4096]; read(sockets[i][1], sink, sizeof sink) > 0;) {
        }
        pthread_join(threads[i], NULL);
        host_say("call %d: %ld", i, results[i]);
    }
    say_children();
}

static atomic_int short_writes;

static void *write_for_ever(void *fd)
{
    for (;;) {
        short_writes += write(*(int *)fd, long_message, LONG_BYTES) != LONG_BYTES;
    }
    return NULL;
}

/* A snapshot finds this writer running about as often as blocked. */
static void stream(void)
{
    static int ends[2];
    say_result("pipe", pipe(ends));
    if (fork() == 0) {
        close(ends[1]);
        while (read(ends[0], long_message, LONG_BYTES) > 0) {
        }
        _exit(0);
    }
    pthread_t writer;
    pthread_create(&writer, NULL, write_for_ever, &ends[1]);
    checkpoint();
    host_say("short writes: %d", short_writes);
}

/* The call starts the agent's thread anew, as a copy of this one. */
static void trap_floating_point(void)
{
    machine_set_float_mode(MACHINE_TRAP_ALL);
    say_result("unshare", unshare(CLONE_FS));
    checkpoint();
}

static char *const exit_7[] = {"sh", "-c", "exit 7", NULL};

static void say_status(const char *what, pid_t child)
{
    int status = 0;
    pid_t ended = wait(&status);
    host_say("%s: %s, status %d", what, ended == child ? "the child" : "another",
             WIFEXITED(status) ? WEXITSTATUS(status) : -1);
}

static void start_children(void)
{
    fill_heap();
    checkpoint();
    pid_t child = fork();
    if (child == 0) {
        free(host_keep(malloc(100000)));
        exit(open("/dev/null", O_RDONLY));
    }
    say_status("fork", child);
    child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): it is what is tested */
    if (child == 0) {
        execv("/bin/sh", exit_7);
        _exit(1);
    }
    say_status("vfork", child);
    posix_spawn(&child, "/bin/sh", NULL, NULL, exit_7, environ);
    say_status("posix_spawn", child);
    say_result("wait", waitpid(-1, NULL, WNOHANG));
    checkpoint();
}

static void replace_program(void)
{
    fill_heap();
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    checkpoint();
    say_result("exec of nothing", execl("/nonexistent", "nothing", NULL));
    checkpoint();
    execl("/proc/self/exe", "manners", "after_exec", NULL);
}

static void after_exec(void)
{
    checkpoint();
    sigset_t pending;
    sigpending(&pending);
    host_say("SIGCHLD pending: %d", sigismember(&pending, SIGCHLD));
    say_result("wait", waitpid(-1, NULL, WNOHANG | __WALL));
    open_files();
}

static void leave(void)
{
    fill_heap();
    printf("buffered\n");
    checkpoint();
    exit(5);
}

/* A call to malloc() or free() on another thread would give that thread an arena. */
static void count_blocks(void)
{
    struct mallinfo2 before = mallinfo2();
    checkpoint();
    struct mallinfo2 after = mallinfo2();
    host_say("grew by %zd bytes", (ssize_t)(after.uordblks - before.uordblks));
}

static void workers(void)
{
    if (fork() == 0) {
        host_say("%d", getpid());
        if (fork() == 0 && daemon(1, 1) == 0) {
            host_say("%d", getpid());
        }
    }
    host_listen();
}

int main(int count, char **words)
{
    (void)count;
    static const struct scene scenes[] = {{"close_all", close_all},
                                          {"descriptors", descriptors},
                                          {"end_main", end_main},
                                          {"end_main_alone", end_main_alone},
                                          {"signals", read_signals},
                                          {"hang_up", hang_up},
                                          {"blocking", blocking_calls},
                                          {"children", start_children},
                                          {"exec", replace_program},
                                          {"after_exec", after_exec},
                                          {"exit", leave},
                                          {"count_blocks", count_blocks},
                                          {"workers", workers},
                                          {"stream", stream},
                                          {"traps", trap_floating_point},
                                          {0}};
    return play_scene(scenes, words[1]);
}

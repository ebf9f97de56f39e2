/* calling MODE [THREADS]
 *
 * Its main thread is for ever in the kind of call that MODE names; see `modes`. A result that the
 * call could not have given without a signal ends the program with status 91.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <termios.h>

#include "protocol/attach.h"
#include "tests/hosts/host.h"

enum {
    ODD_RESULT = 91,
    NO_SETUP = 92,
    LARGE = 1 << 20
};

static char bytes[LARGE];
static int sockets[2];
static long threads;

static void need(bool condition)
{
    if (!condition) {
        _exit(NO_SETUP);
    }
}

static void read_for_ever(int fd)
{
    host_say("ready");
    host_keep(bytes + read(fd, bytes, 100));
}

static void read_pipe(void)
{
    int ends[2];
    need(pipe(ends) == 0);
    read_for_ever(ends[0]);
}

static void read_event(void)
{
    read_for_ever(eventfd(0, 0));
}

static void read_socket(void)
{
    read_for_ever(sockets[0]);
}

static void read_below_mark(void)
{
    need(setsockopt(sockets[0], SOL_SOCKET, SO_RCVLOWAT, &(int){100}, sizeof(int)) == 0);
    need(write(sockets[1], "half", 4) == 4);
    read_for_ever(sockets[0]);
}

static void receive_all(void)
{
    need(write(sockets[1], "half", 4) == 4);
    host_say("ready");
    recv(sockets[0], bytes, 100, MSG_WAITALL);
}

static void read_terminal(bool is_raw)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    need(master >= 0 && unlockpt(master) == 0);
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    struct termios mode;
    need(tcgetattr(terminal, &mode) == 0);
    if (is_raw) {
        cfmakeraw(&mode);
        mode.c_cc[VMIN] = 16;
    }
    need(tcsetattr(terminal, TCSANOW, &mode) == 0 && write(master, "half", 4) == 4);
    read_for_ever(terminal);
}

static void read_line(void)
{
    read_terminal(false);
}

static void read_raw(void)
{
    read_terminal(true);
}

/* One fewer than it waits for is there. */
static void await_events(long count)
{
    aio_context_t context = 0;
    struct iocb ready = {
        .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = (unsigned)sockets[0], .aio_buf = POLLOUT};
    need(syscall(SYS_io_setup, 2, &context) == 0);
    need(syscall(SYS_io_submit, context, count - 1, &(struct iocb *){&ready}) == count - 1);
    host_say("ready");
    syscall(SYS_io_getevents, context, count, count, (struct io_event[2]){{0}}, NULL);
}

static void await_one_event(void)
{
    await_events(1);
}

static void await_two_events(void)
{
    await_events(2);
}

static void enter_ring(unsigned submitted)
{
    struct io_uring_params setup = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &setup);
    int access = PROT_READ | PROT_WRITE;
    char *queue = mmap(NULL, 4096, access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(NULL, 4096, access, MAP_SHARED, ring, IORING_OFF_SQES);
    need(queue != MAP_FAILED && entry != MAP_FAILED);
    *entry = (struct io_uring_sqe){
        .opcode = IORING_OP_POLL_ADD, .fd = sockets[0], .poll_events = POLLIN};
    memcpy(queue + setup.sq_off.tail, &submitted, sizeof submitted);
    host_say("ready");
    syscall(SYS_io_uring_enter, ring, submitted, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

static void await_ring(void)
{
    enter_ring(0);
}

static void submit_and_await_ring(void)
{
    enter_ring(1);
}

/* The listener's queue is full, so each attempt times out. */
static void connect_in_vain(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    need(bind(listener, name, size) == 0 && listen(listener, 0) == 0 &&
         getsockname(listener, name, &size) == 0 &&
         connect(socket(AF_INET, SOCK_STREAM, 0), name, size) == 0);
    host_say("ready");
    for (bool is_usual = true; is_usual;) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, 20000},
                   sizeof(struct timeval));
        is_usual = connect(fd, name, size) == 0 || errno == EINPROGRESS;
        close(fd);
    }
}

static void send_without_pause(void)
{
    if (fork() == 0) {
        close(sockets[0]);
        while (read(sockets[1], bytes, LARGE) > 0) {
        }
        _exit(0);
    }
    host_say("ready");
    while (send(sockets[0], bytes, LARGE, 0) == LARGE) {
    }
}

static void draw_random_bytes(void)
{
    for (int i = 0; syscall(SYS_getrandom, bytes, LARGE, 0) == LARGE; i++) {
        if (i == 20) {
            host_say("ready");
        }
    }
}

static void compute(int steps)
{
    for (int i = 0; i < steps; i++) {
        host_keep(bytes + i);
    }
}

static void spin(void)
{
    for (host_say("ready");;) {
        compute(LARGE);
    }
}

static void *map_for_ever(void *unused)
{
    for (;;) {
        char *pages = mmap(NULL, LARGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        need(pages != MAP_FAILED && munmap(pages, LARGE) == 0);
    }
    return unused;
}

/* More threads than processors spend all their time on page faults and the memory map's lock. */
static void map_in_crowd(void)
{
    for (int i = 0; i < 8; i++) {
        need(pthread_create(&(pthread_t){0}, NULL, map_for_ever, NULL) == 0);
    }
    read_pipe();
}

/* An event loop that always has work. */
static void serve(void)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    need(epoll_ctl(epoll, EPOLL_CTL_ADD, sockets[0], &event) == 0);
    host_say("ready");
    while (write(sockets[1], bytes, 100) == 100 && epoll_wait(epoll, &event, 1, -1) == 1 &&
           read(sockets[0], bytes, LARGE) == 100) {
        compute(2000);
    }
}

static void *idle(void *unused)
{
    pause();
    _exit(ODD_RESULT);
    return unused;
}

static void start_idle_threads(void)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 * 1024);
    for (long i = 0; i < threads; i++) {
        need(pthread_create(&(pthread_t){0}, &small, idle, NULL) == 0);
    }
}

static int stay(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    host_say("ready");
    return pause();
}

/* The parent of a vfork sleeps uninterruptibly until its child ends. */
static void get_stuck(void)
{
    clone(stay, bytes + LARGE / 2, CLONE_VM | CLONE_VFORK, NULL);
}

/* After a line of input, it starts its agent as version 0.2.0 of hpcmd does. */
static void wake_agent_as_of_old(void)
{
    struct attach_request request = {.size = offsetof(struct attach_request, judged_calls),
                                     .idle_ms = 60000,
                                     .judged_calls = UINT32_MAX};
    void *symbol = dlsym(RTLD_DEFAULT, ATTACH_ENTRY);
    attach_entry *entry = NULL;
    memcpy(&entry, &symbol, sizeof entry);
    host_say("ready");
    need(entry != NULL && host_listen() != NULL && entry(&request) == 0);
    read_socket();
}

static const struct {
    const char *name;
    void (*run)(void);
} modes[] = {
    {"pipe", read_pipe},
    {"eventfd", read_event},
    {"socket", read_socket},
    {"low_mark", read_below_mark},
    {"wait_all", receive_all},
    {"line", read_line},
    {"raw_terminal", read_raw},
    {"one_event", await_one_event},
    {"two_events", await_two_events},
    {"ring_wait", await_ring},
    {"ring_submit", submit_and_await_ring},
    {"connect", connect_in_vain},
    {"send", send_without_pause},
    {"getrandom", draw_random_bytes},
    {"spin", spin},
    {"serve", serve},
    {"crowd", map_in_crowd},
    {"stuck", get_stuck},
    {"old_wake", wake_agent_as_of_old},
};

int main(int count, char **arguments)
{
    need(count > 1 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    threads = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    start_idle_threads();
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(arguments[1], modes[i].name) == 0) {
            modes[i].run();
            return ODD_RESULT;
        }
    }
    return NO_SETUP;
}

#include "agent/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/runtime/file_call.h"
#include "agent/runtime/sandbox.h"
#include "agent/runtime/settings.h"
#include "agent/server/peer.h"
#include "common/os/system.h"
#include "protocol/wire.h"

enum {
    SPARE_FD = 2,
    BACKLOG = 128,
    ACCEPTS_PER_TURN = 8,
    RANDOM_WITHOUT_WAITING = 1,
    RETRY_MS = 100
};

static uv_poll_t polls[2];
static uv_timer_t retry_timer;
static listener_callback *callback;
static char key[WIRE_KEY_DIGITS + 1];
static char abstract_name[64];
static struct sockaddr_un path_address = {.sun_family = AF_UNIX};
static _Atomic pid_t path_owner;

const char *listener_address(void)
{
    return path_owner != 0 ? path_address.sun_path : abstract_name;
}

bool listener_is_key(const char *given)
{
    int difference = key[0] == '\0' || strlen(given) != WIRE_KEY_DIGITS;
    for (size_t i = 0; i < WIRE_KEY_DIGITS && given[i] != '\0'; i++) {
        difference |= given[i] ^ key[i];
    }
    return difference == 0;
}

bool listener_hand_over(int fd, uv_pipe_t *pipe)
{
    bool ok = uv_pipe_open(pipe, fd) == 0;
    if (!ok) {
        close(fd);
    }
    return ok;
}

void listener_drop(int fd)
{
    close(fd);
}

/* peer_admission() has decided already. */
bool listener_admits_sender(int fd)
{
    (void)fd;
    return true;
}

bool listener_peer_has_left(int fd)
{
    /* A client that has only finished writing still waits for its answer. */
    struct pollfd watched = {.fd = fd};
    return poll(&watched, 1, 0) > 0;
}

uv_pid_t listener_peer_pid(int fd)
{
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

void listener_refuse(int fd, enum refusal refusal)
{
    static const char *const lines[] = {
        [REFUSAL_PERMISSION] =
            REFUSAL("permission_denied",
                    "the agent admits only root, and its own user while the process is dumpable",
                    "run hpcmd as root"),
        [REFUSAL_BUSY] =
            REFUSAL("busy", "the agent has too many connections", "try again in a moment"),
        [REFUSAL_NO_MEMORY] = REFUSAL("no_memory", "the agent is out of memory",
                                      "raise the process's limit (prlimit --as, the cgroup)"),
        [REFUSAL_NO_DESCRIPTORS] = REFUSAL("busy", "the agent is out of file descriptors",
                                           "raise the process's limit (prlimit --nofile)"),
    };
    send(fd, lines[refusal], strlen(lines[refusal]), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Puts the key into descriptor 0, where those who may trace us can read it. It is the name of a
 * memfd, or else its address is the count of an eventfd. */
static void publish_key(void)
{
    char name[64];
    snprintf(name, sizeof name, WIRE_KEY_PREFIX "%s", key);
    if (sandbox_kills(USE_MEMFD) || syscall(SYS_memfd_create, name, 0) < 0) {
        eventfd_write(eventfd(0, 0), (uintptr_t)key);
    }
}

bool listener_prepare(struct error *err)
{
    uint64_t random[3] = {clock_now_ns()};
    key[0] = '\0';
    if (syscall(SYS_getrandom, random, sizeof random, RANDOM_WITHOUT_WAITING) == sizeof random) {
        snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, random[1], random[2]);
        publish_key();
    }
    snprintf(abstract_name, sizeof abstract_name, "@" WIRE_ADDRESS_PREFIX "%d.%016" PRIx64,
             getpid(), random[0]);
    peer_prepare();
    int fd = 0;
    while (fd >= 0 && fd < SPARE_FD) {
        fd = eventfd(0, 0);
    }
    return fd >= 0 || error_errno(err, ERROR_FAILED, "cannot open the agent's descriptors");
}

/* A connection that is never accepted keeps its client waiting, and the loop spinning. */
static bool refuse_without_descriptors(int listening)
{
    close(SPARE_FD);
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK);
    if (fd >= 0) {
        listener_refuse(fd, REFUSAL_NO_DESCRIPTORS);
        close(fd);
    }
    return dup2(SPARE_FD - 1, SPARE_FD) == SPARE_FD && fd >= 0;
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void on_retry(uv_timer_t *timer)
{
    (void)timer;
    /* Under a very low limit the spare was lost, and a client must not get its number. */
    if (fcntl(SPARE_FD, F_GETFD) < 0) {
        dup2(SPARE_FD - 1, SPARE_FD);
    }
    for (size_t i = 0; i < 2; i++) {
        if (polls[i].data != NULL) {
            uv_poll_start(&polls[i], UV_READABLE, on_readable);
        }
    }
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    int listening = -1;
    uv_fileno((uv_handle_t *)poll, &listening);
    /* The callback may have closed the listener. */
    for (int i = 0; i < ACCEPTS_PER_TURN && !uv_is_closing((uv_handle_t *)poll); i++) {
        int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK);
        if (fd < 0) {
            if (errno != EAGAIN && !(errno == EMFILE && refuse_without_descriptors(listening))) {
                uv_poll_stop(poll);
                uv_timer_start(&retry_timer, on_retry, RETRY_MS, 0);
            }
            return;
        }
        enum admission admission = peer_admission(fd);
        if (admission == REFUSE) {
            listener_refuse(fd, REFUSAL_PERMISSION);
            close(fd);
        } else {
            callback(poll->loop, fd, admission);
        }
    }
}

static struct file_place place_of_path(void)
{
    return file_place_named(path_address.sun_path, FILE_PATIENCE_MS);
}

/* For bind() and connect(). */
static bool call_with_address(long number, int fd, const struct sockaddr_un *address, size_t size)
{
    if (address->sun_path[0] == '\0') {
        return syscall(number, fd, address, size) == 0;
    }
    return file_call(
               place_of_path(), number,
               (file_arguments){FILE_NUMBER(fd), FILE_IN(address, size), FILE_NUMBER(size)}) == 0;
}

static void unlink_path(void)
{
    file_call(place_of_path(), SYS_unlinkat,
              (file_arguments){FILE_NUMBER(AT_FDCWD), FILE_TEXT(path_address.sun_path)});
}

static bool listen_on(uv_loop_t *loop, uv_poll_t *poll, const struct sockaddr_un *address,
                      size_t name_bytes)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        return false;
    }
    fchmod(fd, 0600);
    if (call_with_address(SYS_bind, fd, address,
                          offsetof(struct sockaddr_un, sun_path) + name_bytes) &&
        listen(fd, BACKLOG) == 0) {
        errno = -uv_poll_init(loop, poll, fd);
        if (errno == 0) {
            poll->data = poll;
            return uv_poll_start(poll, UV_READABLE, on_readable) == 0;
        }
    }
    int cause = errno;
    close(fd);
    errno = cause;
    return false;
}

/* Only a socket that nobody listens on is ours to replace. */
static void remove_stale_socket(void)
{
    struct stat file;
    if (!file_stat(place_of_path(), AT_FDCWD, path_address.sun_path, &file, AT_SYMLINK_NOFOLLOW) ||
        !S_ISSOCK(file.st_mode)) {
        return;
    }
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        return;
    }
    if (!call_with_address(SYS_connect, fd, &path_address, sizeof path_address) &&
        errno == ECONNREFUSED) {
        unlink_path();
    }
    close(fd);
}

static bool listen_on_path(uv_loop_t *loop, struct error *err)
{
    if (sandbox_kills(USE_SOCKET_FILE)) {
        return error_set(
            err, ERROR_UNSUPPORTED,
            "a seccomp filter would kill the process on the calls for option 'socket'");
    }
    if (!settings_expand(settings.socket, path_address.sun_path, sizeof path_address.sun_path)) {
        return error_set(err, ERROR_USAGE, "the path of option 'socket' is too long");
    }
    remove_stale_socket();
    if (!listen_on(loop, &polls[1], &path_address, sizeof path_address.sun_path)) {
        return error_errno(err, ERROR_USAGE, "cannot listen on %s", path_address.sun_path);
    }
    path_owner = getpid();
    return true;
}

static bool add_path(struct error *err)
{
    return listen_on_path(retry_timer.loop, err);
}

bool listener_open(uv_loop_t *loop, listener_callback *on_client, struct error *warning,
                   struct error *err)
{
    callback = on_client;
    settings_open_socket = add_path;
    path_owner = 0;
    polls[0].data = polls[1].data = NULL;
    uv_timer_init(loop, &retry_timer);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", abstract_name + 1);
    if (!listen_on(loop, &polls[0], &address, strlen(abstract_name))) {
        return error_errno(err, ERROR_FAILED, "cannot open the agent's socket");
    }
    settings_socket_is_open = settings.socket[0] != '\0' && listen_on_path(loop, warning);
    return true;
}

void listener_unlink(void)
{
    /* No system call without a file: at exit, the host's filter may allow next to none. */
    pid_t pid = path_owner;
    if (pid != 0 && !sandbox_kills(USE_SOCKET_FILE) && pid == getpid() &&
        atomic_compare_exchange_strong(&path_owner, &pid, 0)) {
        unlink_path();
    }
}

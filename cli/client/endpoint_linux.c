#include "cli/client/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/text.h"

enum {
    BACKLOG_WAIT_US = 200000,
    SOCKET_TYPE = SOCK_STREAM | SOCK_CLOEXEC
};

static int open_namespace(const struct endpoint *endpoint, const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/ns/%s", endpoint->pid, endpoint->tid, kind);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static uint64_t network_of(const char *folder)
{
    char path[96];
    snprintf(path, sizeof path, "%s/ns/net", folder);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_ino : 0;
}

/* An abstract name is looked up in the namespace where the socket was made. A child that shares
 * our descriptors makes it, since there is no way back from a user namespace. */
static bool move_to_network(int fd, const struct endpoint *endpoint)
{
    int network = open_namespace(endpoint, "net");
    int user = open_namespace(endpoint, "user");
    long child = syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
    if (child == 0) {
        bool entered = setns(network, CLONE_NEWNET) == 0 ||
                       (setns(user, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0);
        int made = entered ? socket(AF_UNIX, SOCKET_TYPE, 0) : -1;
        _exit(made >= 0 && dup3(made, fd, O_CLOEXEC) == fd && close(made) == 0 ? 0 : 1);
    }
    int status = -1;
    while (child > 0 && waitpid((pid_t)child, &status, __WALL) < 0 && errno == EINTR) {
    }
    close(network);
    close(user);
    return status == 0;
}

/* Returns the listener's pid, or -1 with errno set. */
static pid_t connect_to(int fd, const char *name, bool waits)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(name) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address.sun_path, name, strlen(name));
    if (name[0] == '@') {
        address.sun_path[0] = '\0';
    }
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (waits) {
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = BACKLOG_WAIT_US},
                   sizeof(struct timeval));
    } else if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0) {
        return -1;
    }
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
    if (connect(fd, (const struct sockaddr *)&address, length) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return -1;
    }
    if (waits && fcntl(fd, F_SETFL, O_NONBLOCK) != 0) {
        return -1;
    }
    return peer.pid;
}

static enum endpoint_status try_address(struct endpoint *endpoint, bool is_foreign, bool waits,
                                        struct error *err)
{
    endpoint->fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (endpoint->fd < 0) {
        error_errno(err, ERROR_FAILED, "cannot make a socket");
        return ENDPOINT_FAILED;
    }
    enum endpoint_status status = ENDPOINT_FAILED;
    if (is_foreign && !move_to_network(endpoint->fd, endpoint)) {
        error_set(err, ERROR_PERMISSION, "cannot enter the network namespace of process %d",
                  endpoint->pid);
        error_hint(err, "run hpcmd as root, or start the agent with socket=PATH");
    } else {
        pid_t listener = connect_to(endpoint->fd, endpoint->address, waits);
        if (listener == endpoint->pid) {
            return ENDPOINT_FOUND;
        }
        if (listener < 0 && errno == EAGAIN) {
            error_set(err, ERROR_BUSY, "the agent of process %d is not accepting connections",
                      endpoint->pid);
            error_hint(err, "try again in a moment");
        } else {
            status = ENDPOINT_ABSENT;
        }
    }
    close(endpoint->fd);
    endpoint->fd = -1;
    return status;
}

/* Anyone can bind such a name, so each one is tried. */
static enum endpoint_status try_table(const struct process *process, const char *table,
                                      bool is_foreign, bool waits, struct endpoint *endpoint,
                                      struct error *err)
{
    char prefix[48];
    snprintf(prefix, sizeof prefix, " @" WIRE_ADDRESS_PREFIX "%d.", process->inner_pid);
    enum endpoint_status status = ENDPOINT_ABSENT;
    for (const char *name = strstr(table, prefix); name != NULL && status != ENDPOINT_FOUND;
         name = strstr(name + 1, prefix)) {
        /* Accepted connections are listed under the same name, without the flag for listening. */
        const char *line = memrchr(table, '\n', (size_t)(name - table));
        if (line != NULL && memmem(line, (size_t)(name - line), " 00010000 ", 10) != NULL) {
            snprintf(endpoint->address, sizeof endpoint->address, "%.*s",
                     (int)strcspn(name + 1, "\n"), name + 1);
            enum endpoint_status tried = try_address(endpoint, is_foreign, waits, err);
            status = tried != ENDPOINT_ABSENT ? tried : status;
        }
    }
    return status;
}

static enum endpoint_status try_thread(const struct process *process, struct endpoint_cache *cache,
                                       bool waits, struct endpoint *endpoint, struct error *err)
{
    char folder[64];
    snprintf(folder, sizeof folder, "/proc/%d/task/%d", process->pid, endpoint->tid);
    uint64_t network = network_of(folder);
    if ((network == 0 || network != cache->namespace) &&
        !proc_read(&cache->table, "%s/net/unix", folder)) {
        cache->namespace = 0;
        return ENDPOINT_ABSENT;
    }
    cache->namespace = network;
    return try_table(process, cache->table.data,
                     network != 0 && network != network_of("/proc/self"), waits, endpoint, err);
}

enum endpoint_status endpoint_find(const struct process *process, struct endpoint_cache *cache,
                                   struct endpoint *endpoint, struct error *err)
{
    *endpoint = (struct endpoint){.fd = -1, .pid = process->pid};
    struct endpoint_cache own = {0};
    struct buffer name = {0};
    pid_list tids = {0};
    enum endpoint_status status = ENDPOINT_ABSENT;
    proc_list(&tids, "/proc/%d/task", process->pid);
    /* Search from both ends: a preloaded agent is the second thread, an attached one the newest. */
    for (size_t i = 1; i < tids.count && status == ENDPOINT_ABSENT; i++) {
        endpoint->tid = tids.items[i % 2 == 1 ? (i + 1) / 2 : tids.count - i / 2];
        if (proc_read(&name, "/proc/%d/task/%d/comm", process->pid, endpoint->tid) &&
            strcmp(name.data, WIRE_THREAD_NAME "\n") == 0) {
            /* In a search of many processes, one with a full backlog must not hold up the rest. */
            status =
                try_thread(process, cache != NULL ? cache : &own, cache == NULL, endpoint, err);
        }
    }
    ARRAY_FREE(&tids);
    buffer_free(&name);
    buffer_free(&own.table);
    return status;
}

bool endpoint_is_path(const char *target)
{
    struct stat file;
    return strchr(target, '/') != NULL && stat(target, &file) == 0 && S_ISSOCK(file.st_mode);
}

bool endpoint_open_path(const char *path, struct endpoint *endpoint, struct error *err)
{
    *endpoint = (struct endpoint){.fd = socket(AF_UNIX, SOCKET_TYPE, 0)};
    snprintf(endpoint->address, sizeof endpoint->address, "%s", path);
    endpoint->pid = endpoint->fd >= 0 ? connect_to(endpoint->fd, path, true) : -1;
    if (endpoint->pid < 0) {
        error_errno(err, errno == EACCES ? ERROR_PERMISSION : ERROR_UNREACHABLE,
                    "cannot connect to %s", path);
        close(endpoint->fd);
        endpoint->fd = -1;
    }
    return endpoint->fd >= 0;
}

/* An agent that may make no memfd gives the key's address as the count of an eventfd. */
static bool read_key_from_memory(const struct endpoint *endpoint, char key[WIRE_KEY_DIGITS + 1])
{
    struct buffer text = {0};
    const char *count = proc_read(&text, "/proc/%d/task/%d/fdinfo/0", endpoint->pid, endpoint->tid)
                            ? proc_field(text.data, "eventfd-count")
                            : NULL;
    off_t address = count != NULL ? (off_t)strtoull(count, NULL, 16) : 0;
    buffer_free(&text);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/mem", endpoint->pid, endpoint->tid);
    int fd = address > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) {
        return false;
    }
    bool ok = pread(fd, key, WIRE_KEY_DIGITS, address) == WIRE_KEY_DIGITS;
    key[WIRE_KEY_DIGITS] = '\0';
    close(fd);
    return ok;
}

bool endpoint_read_key(const struct endpoint *endpoint, char key[WIRE_KEY_DIGITS + 1])
{
    static const char prefix[] = "/memfd:" WIRE_KEY_PREFIX;
    char path[64];
    char link[128] = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/0", endpoint->pid, endpoint->tid);
    if (readlink(path, link, sizeof link - 1) < 0) {
        return false;
    }
    if (text_starts_with(link, prefix)) {
        snprintf(key, WIRE_KEY_DIGITS + 1, "%.*s", WIRE_KEY_DIGITS, link + strlen(prefix));
    } else if (!read_key_from_memory(endpoint, key)) {
        return false;
    }
    return strspn(key, "0123456789abcdef") == WIRE_KEY_DIGITS;
}

#include "agent/exit_check/notes.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>

#include "agent/runtime/sandbox.h"
#include "common/os/cpu.h"

enum {
    /* hpcmd may be reading the debug information of another process's leaks. */
    PATIENCE_S = 300,
    CONNECT_ATTEMPTS = 1000,
    CONNECT_PAUSE_NS = 10 * 1000 * 1000,
    ADDRESS_BYTES =
        offsetof(struct sockaddr_un, sun_path) + sizeof LEAK_SOCKET_PREFIX + LEAK_NAME_BYTES
};

static struct sockaddr_un address;
static char token[LEAK_TOKEN_BYTES];

bool notes_open(void)
{
    const char *value = secure_getenv(LEAK_VARIABLE);
    if (value == NULL || strlen(value) != LEAK_NAME_BYTES + LEAK_TOKEN_BYTES) {
        return false;
    }
    address = (struct sockaddr_un){AF_UNIX, "\0" LEAK_SOCKET_PREFIX};
    memcpy(address.sun_path + sizeof LEAK_SOCKET_PREFIX, value, LEAK_NAME_BYTES);
    memcpy(token, value + LEAK_NAME_BYTES, sizeof token);
    return true;
}

bool notes_may_be_sent(void)
{
    return address.sun_family == AF_UNIX && sandbox_allows(USE_AGENT) &&
           sandbox_allows(USE_LEAK_NOTES);
}

static void hang_up(int fd)
{
    cpu_raw_syscall(SYS_close, (const long[6]){fd});
}

static bool await(int fd, short events, struct timespec limit)
{
    long ready = cpu_raw_syscall(
        SYS_ppoll, (const long[6]){(long)&(struct pollfd){fd, events, 0}, 1, (long)&limit});
    return ready > 0 || ready == -EINTR;
}

static int dial(void)
{
    int fd = (int)cpu_raw_syscall(
        SYS_socket, (const long[6]){AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC});
    if (fd < 0) {
        return -1;
    }
    for (int attempt = 0; attempt < CONNECT_ATTEMPTS; attempt++) {
        long status =
            cpu_raw_syscall(SYS_connect, (const long[6]){fd, (long)&address, ADDRESS_BYTES});
        if (status == 0) {
            return fd;
        }
        if (status != -EAGAIN) {
            break;
        }
        await(-1, 0, (struct timespec){.tv_nsec = CONNECT_PAUSE_NS});
    }
    hang_up(fd);
    return -1;
}

static bool transfer(int fd, long call, uintptr_t data, size_t size)
{
    for (size_t done = 0; done < size;) {
        long moved = cpu_raw_syscall(
            call, (const long[6]){fd, (long)(data + done), (long)(size - done), MSG_NOSIGNAL});
        if (moved > 0) {
            done += (size_t)moved;
        } else if (moved != -EAGAIN || !await(fd, call == SYS_read ? POLLIN : POLLOUT,
                                              (struct timespec){.tv_sec = PATIENCE_S})) {
            return false;
        }
    }
    return true;
}

bool notes_write(int fd, const void *data, size_t size)
{
    return transfer(fd, SYS_sendto, (uintptr_t)data, size);
}

bool notes_read(int fd, void *data, size_t size)
{
    return transfer(fd, SYS_read, (uintptr_t)data, size);
}

static int begin(struct leak_note *note)
{
    int fd = notes_may_be_sent() ? dial() : -1;
    memcpy(note->token, token, sizeof token);
    if (fd >= 0 && !notes_write(fd, note, sizeof *note)) {
        hang_up(fd);
        return -1;
    }
    return fd;
}

bool notes_send(enum leak_note_kind kind, uint64_t number, const char *text)
{
    struct leak_note note = {.kind = kind, .number = number};
    memcpy(note.text, text, strnlen(text, sizeof note.text - 1));
    int fd = begin(&note);
    if (fd >= 0) {
        hang_up(fd);
    }
    return fd >= 0;
}

int notes_send_report(uint64_t ticket, const char *json, size_t size)
{
    int fd = begin(&(struct leak_note){.kind = NOTE_REPORT, .number = ticket, .size = size});
    return fd >= 0 && notes_write(fd, json, size) ? fd : -1;
}

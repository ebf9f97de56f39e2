#include "agent/runtime/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "common/os/system.h"

bool files_resolve(const char *path, char *out, size_t capacity)
{
    char folder[PATH_MAX] = "";
    bool relative = path[0] != '/' && path[0] != '\0' && getcwd(folder, sizeof folder) != NULL;
    return snprintf(out, capacity, "%s%s%s", relative ? folder : "", relative ? "/" : "", path) <
           (int)capacity;
}

/* Without the SIGPIPE or SIGXFSZ that would end the host. */
static bool write_quietly(int fd, const struct buffer *line)
{
    sigset_t set;
    sigset_t before;
    sigfillset(&set);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    bool written = system_write_all(fd, line->data, line->size);
    if (!written && (errno == EPIPE || errno == EFBIG)) {
        sigemptyset(&set);
        sigaddset(&set, errno == EPIPE ? SIGPIPE : SIGXFSZ);
        sigtimedwait(&set, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}

bool files_append(const char *path, const struct buffer *line)
{
    int fd = open(
        path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600);
    bool written = fd >= 0 && write_quietly(fd, line);
    if (fd >= 0) {
        close(fd);
    }
    return written;
}

void files_complain(const struct buffer *line)
{
    write_quietly(STDERR_FILENO, line);
}

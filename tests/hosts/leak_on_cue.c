/* A library to preload into a server. A process loses 4 MiB at the next epoll_wait()
 * after a file CUE_FOLDER/leak.PID has appeared, and removes the file.
 */
/* build: -shared -fPIC */
#include <sys/epoll.h>

#include "tests/hosts/host.h"

enum {
    BLOCKS = 1024,
    BLOCK_BYTES = 4096,
    SLICE_MS = 200
};

static char folder[512];

/* nginx clears its workers' environment. */
__attribute__((constructor)) static void remember_folder(void)
{
    snprintf(folder, sizeof folder, "%s", getenv("CUE_FOLDER"));
}

static void leak_if_asked(void)
{
    char path[600];
    snprintf(path, sizeof path, "%s/leak.%d", folder, getpid());
    if (access(path, F_OK) != 0) {
        return;
    }
    for (int i = 0; i < BLOCKS; i++) {
        host_keep(memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES));
    }
    unlink(path);
}

/* It wakes now and then, so that an idle process sees the file too. */
int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
    for (;;) {
        leak_if_asked();
        int slice = timeout < 0 || timeout > SLICE_MS ? SLICE_MS : timeout;
        int ready = epoll_pwait(fd, events, count, slice, NULL);
        if (ready != 0 || slice == timeout) {
            return ready;
        }
        timeout -= timeout > 0 ? slice : 0;
    }
}

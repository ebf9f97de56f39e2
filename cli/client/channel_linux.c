#include "cli/client/channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/array.h"

bool channel_wait(int fd, enum channel_way way, uint64_t timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = way == CHANNEL_IN ? POLLIN : POLLOUT}, 1,
                (int)min_u64(timeout_ms, INT32_MAX)) > 0;
}

static int64_t outcome(ssize_t moved)
{
    if (moved > 0) {
        return moved;
    }
    return moved < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

int64_t channel_read(int fd, void *data, size_t size)
{
    return outcome(read(fd, data, size));
}

int64_t channel_write(int fd, const void *data, size_t size)
{
    return outcome(send(fd, data, size, MSG_NOSIGNAL));
}

void channel_close(int fd)
{
    close(fd);
}

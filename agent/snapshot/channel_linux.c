#include "agent/snapshot/channel.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "common/os/system.h"

void channel_write(int fd, const struct frame_header *header, const void *data)
{
    if (!system_write_all(fd, header, sizeof *header) ||
        !system_write_all(fd, data, header->size)) {
        _exit(1);
    }
}

void channel_await(int fd, unsigned timeout_ms)
{
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)timeout_ms);
}

enum frame_status channel_read(int fd, struct frame_reader *reader)
{
    if (reader->delivered) {
        reader->delivered = false;
        reader->header_bytes = 0;
        reader->payload.size = 0;
    }
    for (;;) {
        bool in_header = reader->header_bytes < sizeof reader->header;
        size_t wanted = in_header ? sizeof reader->header - reader->header_bytes
                                  : reader->header.size - reader->payload.size;
        if (wanted == 0) {
            reader->delivered = true;
            return FRAME_READY;
        }
        char *room = in_header ? (char *)&reader->header + reader->header_bytes
                               : buffer_reserve(&reader->payload, wanted);
        ssize_t got = room != NULL ? read(fd, room, wanted) : 0;
        if (got <= 0) {
            return got < 0 && (errno == EAGAIN || errno == EINTR) ? FRAME_PENDING : FRAME_CLOSED;
        }
        if (in_header) {
            reader->header_bytes += (size_t)got;
        } else {
            buffer_commit(&reader->payload, (size_t)got);
        }
    }
}

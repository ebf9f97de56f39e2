/* The pipe from a snapshot to the process that it was taken of. */
#pragma once

#include "common/buffer.h"
#include "common/heap/progress.h"
#include "common/sink.h"

enum frame_kind {
    FRAME_DATA,     /* bytes of a file */
    FRAME_ZEROS,    /* `number` zero bytes of it */
    FRAME_PROGRESS, /* `number` percent are done */
    FRAME_RESULT,
    FRAME_FAILURE, /* a struct error */
};

struct frame_header {
    uint64_t kind;
    uint64_t number;
    uint64_t size;
};

/* In the snapshot, which has one channel. It exits as soon as nobody reads. */
void channel_open(int fd);
void channel_send(enum frame_kind kind, uint64_t number, const void *data, size_t size);
/* What channel_send() has the platform do. */
void channel_write(int fd, const struct frame_header *header, const void *data);
struct sink channel_sink(void);

/* In the host. Starts zeroed; free `payload`. */
struct frame_reader {
    struct frame_header header;
    size_t header_bytes;
    struct buffer payload;
    bool delivered;
};

enum frame_status {
    FRAME_READY,
    FRAME_PENDING,
    FRAME_CLOSED
};

/* Does not block if `fd` does not. Out of memory, it sets payload.failed and is closed. */
enum frame_status channel_read(int fd, struct frame_reader *reader);
/* Until there is something to read. With an `fd` of -1 it only waits. */
void channel_await(int fd, unsigned timeout_ms);

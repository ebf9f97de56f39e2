/* The bytes of a connection to an agent: a socket, or on Windows a named pipe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum channel_way {
    CHANNEL_IN,
    CHANNEL_OUT
};

/* True once a transfer that way would move bytes or fail. It may give up early. */
bool channel_wait(int fd, enum channel_way way, uint64_t timeout_ms);
/* These return the bytes moved, which may be none, or -1 if the other end is gone. */
int64_t channel_read(int fd, void *data, size_t size);
int64_t channel_write(int fd, const void *data, size_t size);
void channel_close(int fd);

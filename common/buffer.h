/* Bytes that grow. Running out of memory sets `failed` and drops all that follows, so that a
 * writer checks once, at its end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

struct buffer {
    char *data; /* followed by a NUL once anything was appended */
    size_t size;
    size_t capacity;
    bool failed;
};

/* Room for `size` more bytes and a NUL, or NULL. buffer_commit() adds what was put there. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Removes the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
/* The contents as a string; "" while empty. */
const char *buffer_text(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);

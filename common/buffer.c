#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/array.h"

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t wanted = buffer->size + size + 1;
    if (buffer->failed || wanted <= size ||
        (wanted > buffer->capacity && !array_grow(&buffer->data, &buffer->capacity, wanted, 1))) {
        buffer->failed = true;
        return NULL;
    }
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (room != NULL && size > 0) {
        memcpy(room, data, size);
        buffer_commit(buffer, size);
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = buffer_reserve(buffer, (size_t)length);
    if (room != NULL) {
        va_start(arguments, format);
        vsnprintf(room, (size_t)length + 1, format, arguments);
        va_end(arguments);
        buffer_commit(buffer, (size_t)length);
    }
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    if (size > 0) {
        buffer->size -= size;
        memmove(buffer->data, buffer->data + size, buffer->size + 1);
    }
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->size > 0 ? buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
    memory_free(buffer->data);
    *buffer = (struct buffer){0};
}

#include <stdarg.h>
#include <stdio.h>

#include "protocol/hprof/parts.h"

uint64_t hprof_new_ids(struct hprof_writer *writer, uint64_t count)
{
    /* The heap of a program that is not position-independent starts only a few MiB up. */
    const struct heap_catalog *catalog = writer->catalog;
    if (writer->next_id < catalog->highest &&
        writer->next_id + count * HPROF_ID_BYTES > catalog->lowest) {
        writer->next_id = align_up(catalog->highest, HPROF_ID_BYTES);
    }
    writer->next_id += count * HPROF_ID_BYTES;
    return writer->next_id - count * HPROF_ID_BYTES;
}

uint64_t hprof_new_id(struct hprof_writer *writer)
{
    return hprof_new_ids(writer, 1);
}

uint64_t hprof_new_array_id(struct hprof_writer *writer, uint64_t length)
{
    /* If one array starts inside another, MAT takes the whole file for compressed references. */
    return hprof_new_ids(writer, HPROF_ARRAY_HEADER_BYTES / HPROF_ID_BYTES + length);
}

uint64_t hprof_new_string(struct hprof_writer *writer, const char *format, ...)
{
    char text[HPROF_MAX_NAME_BYTES + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    hprof_record(&writer->stream, HPROF_STRING, HPROF_ID_BYTES + strlen(text));
    hprof_put_id(&writer->stream, ++writer->next_string);
    hprof_put_bytes(&writer->stream, text, strlen(text));
    return writer->next_string;
}

/* HPROF's framing: big-endian numbers, records, and heap segments of about 1 MiB.
 *
 * After a failure everything is dropped, so a writer checks `failed` when it suits.
 */
#pragma once

#include <string.h>

#include "common/sink.h"
#include "protocol/hprof/format.h"

enum {
    HPROF_STREAM_BYTES = 1024 * 1024
};

struct hprof_stream {
    struct sink sink;
    uint8_t *data;
    size_t used;
    uint8_t *segment; /* the length field of the segment that is being filled, or NULL */
    uint8_t *annex;   /* the fields of the annex's last object until they are flushed, or NULL */
    uint32_t trace;   /* for the objects that are begun next */
    bool failed;
    struct error failure;
};

bool hprof_stream_open(struct hprof_stream *stream, struct sink sink);
void hprof_stream_free(struct hprof_stream *stream);
void hprof_flush(struct hprof_stream *stream);
void hprof_fail(struct hprof_stream *stream, const struct error *err);
void hprof_no_memory(struct hprof_stream *stream);

/* Each announces how many bytes will be put next. */
void hprof_record(struct hprof_stream *stream, enum hprof_tag tag, size_t size);
void hprof_subrecord(struct hprof_stream *stream, enum hprof_subtag tag, uint64_t size);

void hprof_put_bytes(struct hprof_stream *stream, const void *data, size_t size);
void hprof_put_zeros(struct hprof_stream *stream, uint64_t size);

/* These put a sub-record's header; the elements or fields follow. */
void hprof_begin_instance(struct hprof_stream *stream, uint64_t id, uint64_t class_id,
                          uint64_t field_bytes);
void hprof_begin_object_array(struct hprof_stream *stream, uint64_t id, uint64_t class_id,
                              uint64_t length);
void hprof_begin_primitive_array(struct hprof_stream *stream, uint64_t id, enum hprof_type type,
                                 uint64_t length);

/* The next `size` bytes, at most a few KiB, for the caller to fill. */
static inline uint8_t *hprof_take(struct hprof_stream *stream, size_t size)
{
    if (stream->used + size > HPROF_STREAM_BYTES) {
        hprof_flush(stream);
    }
    stream->used += size;
    return stream->data + stream->used - size;
}

static inline void hprof_store(uint8_t *at, uint64_t value, size_t size)
{
    uint64_t swapped = __builtin_bswap64(value << (64 - 8 * size));
    memcpy(at, &swapped, size);
}

static inline void hprof_put(struct hprof_stream *stream, uint64_t value, size_t size)
{
    hprof_store(hprof_take(stream, size), value, size);
}

static inline void hprof_put_id(struct hprof_stream *stream, uint64_t id)
{
    hprof_put(stream, id, HPROF_ID_BYTES);
}

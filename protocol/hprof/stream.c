#include "protocol/hprof/stream.h"

#include "common/array.h"

enum {
    RECORD_HEADER_BYTES = 9,
    /* From here on a sub-record has a segment to itself, and a run of zeros is a hole. */
    LONG_BYTES = 32 * 1024,
};

bool hprof_stream_open(struct hprof_stream *stream, struct sink sink)
{
    *stream = (struct hprof_stream){
        .sink = sink, .trace = HPROF_EMPTY_TRACE, .data = memory_alloc(HPROF_STREAM_BYTES)};
    return stream->data != NULL;
}

void hprof_stream_free(struct hprof_stream *stream)
{
    memory_free(stream->data);
    stream->data = NULL;
}

void hprof_fail(struct hprof_stream *stream, const struct error *err)
{
    if (!stream->failed) {
        stream->failure = *err;
        stream->failed = true;
    }
}

void hprof_no_memory(struct hprof_stream *stream)
{
    struct error err;
    error_no_memory(&err);
    hprof_fail(stream, &err);
}

static void close_segment(struct hprof_stream *stream)
{
    if (stream->segment != NULL) {
        hprof_store(stream->segment, (uint64_t)(stream->data + stream->used - stream->segment - 4),
                    4);
        stream->segment = NULL;
    }
}

void hprof_flush(struct hprof_stream *stream)
{
    close_segment(stream);
    if (!stream->failed && stream->used > 0) {
        stream->failed =
            !stream->sink.write(stream->sink.context, stream->data, stream->used, &stream->failure);
    }
    stream->used = 0;
    stream->annex = NULL;
}

void hprof_record(struct hprof_stream *stream, enum hprof_tag tag, size_t size)
{
    close_segment(stream);
    hprof_put(stream, tag, 1);
    hprof_put(stream, 0, 4);
    hprof_put(stream, size, 4);
}

void hprof_subrecord(struct hprof_stream *stream, enum hprof_subtag tag, uint64_t size)
{
    if (size >= LONG_BYTES) {
        hprof_record(stream, HPROF_SEGMENT, size + 1);
    } else {
        /* An open segment's length is filled in later, so it must stay in the buffer whole. */
        if (stream->used + RECORD_HEADER_BYTES + 1 + size > HPROF_STREAM_BYTES) {
            hprof_flush(stream);
        }
        if (stream->segment == NULL) {
            hprof_record(stream, HPROF_SEGMENT, 0);
            stream->segment = stream->data + stream->used - 4;
        }
    }
    hprof_put(stream, tag, 1);
}

void hprof_put_bytes(struct hprof_stream *stream, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += LONG_BYTES) {
        size_t piece = min_u64(size - done, LONG_BYTES);
        memcpy(hprof_take(stream, piece), (const char *)data + done, piece);
    }
}

void hprof_put_zeros(struct hprof_stream *stream, uint64_t size)
{
    if (size < LONG_BYTES) {
        memset(hprof_take(stream, size), 0, size);
        return;
    }
    hprof_flush(stream);
    stream->failed = stream->failed || !sink_zeros(&stream->sink, size, &stream->failure);
}

void hprof_begin_instance(struct hprof_stream *stream, uint64_t id, uint64_t class_id,
                          uint64_t field_bytes)
{
    hprof_subrecord(stream, HPROF_INSTANCE_DUMP, 24 + field_bytes);
    uint8_t *header = hprof_take(stream, 24);
    hprof_store(header, id, HPROF_ID_BYTES);
    hprof_store(header + 8, stream->trace, 4);
    hprof_store(header + 12, class_id, HPROF_ID_BYTES);
    hprof_store(header + 20, field_bytes, 4);
}

void hprof_begin_object_array(struct hprof_stream *stream, uint64_t id, uint64_t class_id,
                              uint64_t length)
{
    hprof_subrecord(stream, HPROF_OBJECT_ARRAY, 24 + length * HPROF_ID_BYTES);
    hprof_put_id(stream, id);
    hprof_put(stream, stream->trace, 4);
    hprof_put(stream, length, 4);
    hprof_put_id(stream, class_id);
}

void hprof_begin_primitive_array(struct hprof_stream *stream, uint64_t id, enum hprof_type type,
                                 uint64_t length)
{
    hprof_subrecord(stream, HPROF_PRIMITIVE_ARRAY, 17 + length * (type == HPROF_CHAR ? 2 : 1));
    hprof_put_id(stream, id);
    hprof_put(stream, stream->trace, 4);
    hprof_put(stream, length, 4);
    hprof_put(stream, type, 1);
}

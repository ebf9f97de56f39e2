#include "protocol/hprof/writer.h"

#include "common/os/system.h"
#include "protocol/hprof/parts.h"

static bool report(const struct hprof_writer *writer, struct error *err)
{
    if (writer->stream.failed) {
        *err = writer->stream.failure;
    }
    return !writer->stream.failed;
}

static bool inconsistent(struct error *err)
{
    return error_set(err, ERROR_PROTOCOL, "the captured blocks do not match their catalog");
}

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct hprof_writer *writer = context;
    writer->catalog = catalog;
    hprof_put_bytes(&writer->stream, HPROF_MAGIC, sizeof HPROF_MAGIC);
    hprof_put(&writer->stream, HPROF_ID_BYTES, 4);
    hprof_put(&writer->stream, clock_wall_ms(), 8);
    hprof_new_string(writer, HPROF_VERSION_PREFIX "%c", HPROF_VERSION);
    uint64_t first_frame_name = hprof_name_frames(writer);
    struct hprof_classes *classes = hprof_declare_classes(writer);
    if (classes == NULL) {
        return error_no_memory(err);
    }
    hprof_write_traces(writer, first_frame_name);
    hprof_dump_classes(writer, classes);
    hprof_write_roots(writer);
    hprof_annex_catalog(writer);
    return report(writer, err);
}

static bool needs_annex(const struct heap_block *block)
{
    uint64_t inside = 0;
    for (size_t i = 0; i < block->pointer_count; i++) {
        inside |= block->pointers[i].inside;
    }
    return inside != 0 || block->is_text;
}

static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    struct hprof_writer *writer = context;
    struct recent_class *class = &writer->recent_classes[min_u64(
        block->size / HEAP_WORD_BYTES, COUNT_OF(writer->recent_classes) - 1)];
    if (class->id == 0 || class->type != block->type) {
        *class = (struct recent_class){hprof_class_of(writer, block->type, block->size),
                                       block->type, hprof_trace_of(writer->catalog, block->type)};
    }
    if (class->id == 0 || hprof_owes_contents(writer)) {
        return inconsistent(err);
    }
    if (writer->annex.waiting.size > 0) {
        hprof_annex_flush(writer);
    }
    if (block->reach == REACH_LEAKED) {
        hprof_add_leak(writer, block->address);
    }
    writer->stream.trace = class->trace;
    hprof_write_block(writer, block, class->id);
    writer->stream.trace = HPROF_EMPTY_TRACE;
    if (needs_annex(block)) {
        hprof_annex_block(writer, block);
    }
    return report(writer, err);
}

static bool on_contents(void *context, const void *data, size_t size, struct error *err)
{
    return hprof_write_contents(context, data, size) ? report(context, err) : inconsistent(err);
}

static bool on_end(void *context, struct error *err)
{
    struct hprof_writer *writer = context;
    if (hprof_owes_contents(writer)) {
        return inconsistent(err);
    }
    hprof_annex_end(writer);
    hprof_end_leaks(writer);
    hprof_record(&writer->stream, HPROF_HEAP_END, 0);
    hprof_flush(&writer->stream);
    return report(writer, err);
}

struct hprof_writer *hprof_writer_new(struct sink sink)
{
    struct hprof_writer *writer = memory_alloc(sizeof *writer);
    if (writer != NULL && !hprof_stream_open(&writer->stream, sink)) {
        memory_free(writer);
        return NULL;
    }
    return writer;
}

void hprof_writer_free(struct hprof_writer *writer)
{
    if (writer != NULL) {
        hprof_stream_free(&writer->stream);
        ARRAY_FREE(&writer->type_classes);
        ARRAY_FREE(&writer->root_holders);
        ARRAY_FREE(&writer->leaks);
        buffer_free(&writer->annex.waiting);
        memory_free(writer);
    }
}

void hprof_writer_use_names(struct hprof_writer *writer, const struct hprof_names *names)
{
    writer->names = names;
}

struct heap_consumer hprof_writer_consumer(struct hprof_writer *writer)
{
    return (struct heap_consumer){on_begin, on_block, on_contents, on_end, writer};
}

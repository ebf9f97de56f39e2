#include <string.h>

#include "protocol/capture.h"

enum {
    LENGTH_BYTES = 4,
    LONGEST_RECORD_BYTES = CAPTURE_CONTENT_BYTES + 64
};

static void flush(struct capture_writer *writer)
{
    size_t size = (size_t)(writer->at - writer->packet);
    uint32_t length = (uint32_t)size - LENGTH_BYTES;
    memcpy(writer->packet, &length, LENGTH_BYTES);
    writer->failed = writer->failed || !writer->sink.write(writer->sink.context, writer->packet,
                                                           size, &writer->failure);
    writer->at = writer->packet + LENGTH_BYTES;
}

static inline void put_record(struct capture_writer *writer, enum capture_tag tag,
                              const uint64_t *numbers, size_t count)
{
    if (writer->at - writer->packet > CAPTURE_PACKET_BYTES - LONGEST_RECORD_BYTES) {
        flush(writer);
    }
    uint8_t *at = writer->at;
    *at++ = (uint8_t)tag;
    for (size_t i = 0; i < count; i++) {
        uint64_t number = numbers[i];
        for (; number >= 0x80; number >>= 7) {
            *at++ = (uint8_t)(number | 0x80);
        }
        *at++ = (uint8_t)number;
    }
    writer->at = at;
}

#define RECORD(writer, tag, ...)                                                                   \
    put_record(writer, tag, (const uint64_t[]){__VA_ARGS__},                                       \
               COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

static void put_bytes(struct capture_writer *writer, const void *data, size_t size)
{
    memcpy(writer->at, data, size);
    writer->at += size;
}

static size_t length_of(const char *text)
{
    return strnlen(text, CAPTURE_MAX_TEXT_BYTES);
}

bool capture_begin(struct capture_writer *writer, struct sink sink, struct error *err)
{
    *writer = (struct capture_writer){.sink = sink, .packet = memory_alloc(CAPTURE_PACKET_BYTES)};
    if (writer->packet == NULL) {
        return error_no_memory(err);
    }
    writer->at = writer->packet + LENGTH_BYTES;
    RECORD(writer, CAPTURE_START, CAPTURE_VERSION);
    return true;
}

void capture_module(struct capture_writer *writer, uint64_t start, uint64_t end, uint64_t bias,
                    const char *path, const char *build_id)
{
    RECORD(writer, CAPTURE_MODULE, start, end, bias, length_of(path), length_of(build_id));
    put_bytes(writer, path, length_of(path));
    put_bytes(writer, build_id, length_of(build_id));
}

void capture_type(struct capture_writer *writer, const struct heap_type *type)
{
    RECORD(writer, CAPTURE_TYPE, type->small_sizes, type->has_large, length_of(type->name));
    put_bytes(writer, type->name, length_of(type->name));
    for (size_t i = 0; i < type->frames.count; i++) {
        capture_frame(writer, type->frames.items[i].pc);
    }
}

void capture_thread(struct capture_writer *writer, uint64_t tid, const char *name)
{
    RECORD(writer, CAPTURE_THREAD, tid, length_of(name));
    put_bytes(writer, name, length_of(name));
}

void capture_frame(struct capture_writer *writer, uint64_t pc)
{
    RECORD(writer, CAPTURE_FRAME, pc);
}

void capture_root(struct capture_writer *writer, const struct heap_root *root, const char *name)
{
    RECORD(writer, CAPTURE_ROOT, root->kind, root->thread, root->frame, root->start,
           length_of(name));
    put_bytes(writer, name, length_of(name));
    writer->offset = 0;
}

void capture_note(struct capture_writer *writer, const char *text, size_t length)
{
    length = min_u64(length, CAPTURE_MAX_TEXT_BYTES);
    RECORD(writer, CAPTURE_NOTE, length);
    put_bytes(writer, text, length);
}

void capture_summary(struct capture_writer *writer, const struct heap_catalog *totals)
{
    RECORD(writer, CAPTURE_SUMMARY, totals->blocks, totals->bytes, totals->lowest, totals->highest,
           totals->has_contents);
}

void capture_block(struct capture_writer *writer, const struct heap_block *block)
{
    RECORD(writer, CAPTURE_BLOCK, block->address - writer->block_end, block->size / HEAP_WORD_BYTES,
           (uint64_t)block->type << 2 | block->reach);
    writer->block_end = block->address + block->size;
    writer->offset = 0;
    writer->target = block->address;
}

void capture_pointer(struct capture_writer *writer, uint64_t offset, uint64_t target)
{
    uint64_t step = target - writer->target;
    RECORD(writer, CAPTURE_POINTER, (offset - writer->offset) / HEAP_WORD_BYTES,
           step << 1 ^ -(step >> 63));
    writer->offset = offset + HEAP_WORD_BYTES;
    writer->target = target;
}

void capture_contents(struct capture_writer *writer, const void *data, uint64_t size)
{
    for (uint64_t done = 0; done < size && !writer->failed; done += CAPTURE_CONTENT_BYTES) {
        size_t piece = min_u64(size - done, CAPTURE_CONTENT_BYTES);
        RECORD(writer, CAPTURE_CONTENTS, piece);
        put_bytes(writer, (const char *)data + done, piece);
    }
}

bool capture_end(struct capture_writer *writer, struct error *err)
{
    put_record(writer, CAPTURE_END, NULL, 0);
    flush(writer);
    memory_free(writer->packet);
    writer->packet = NULL;
    if (writer->failed) {
        *err = writer->failure;
    }
    return !writer->failed;
}

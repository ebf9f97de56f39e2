#include <string.h>

#include "common/runtimes/frames/frame.h"
#include "protocol/capture.h"
#include "protocol/leb128.h"

enum {
    LENGTH_BYTES = 4,
    MAX_RECORD_BYTES = CAPTURE_CONTENT_BYTES + 64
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

/* Returns `at`, or the start of a new packet if the longest record would not fit there. */
static inline uint8_t *make_room(struct capture_writer *writer, uint8_t *at)
{
    if (at - writer->packet <= CAPTURE_PACKET_BYTES - MAX_RECORD_BYTES) {
        return at;
    }
    writer->at = at;
    flush(writer);
    return writer->at;
}

static void put_record(struct capture_writer *writer, enum capture_tag tag, const uint64_t *numbers,
                       size_t count)
{
    uint8_t *at = make_room(writer, writer->at);
    *at++ = (uint8_t)tag;
    for (size_t i = 0; i < count; i++) {
        at = leb128_put(at, numbers[i]);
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

bool capture_begin(struct capture_writer *writer, uint64_t version, struct sink sink,
                   struct error *err)
{
    *writer = (struct capture_writer){
        .sink = sink, .version = version, .packet = memory_alloc(CAPTURE_PACKET_BYTES)};
    if (writer->packet == NULL) {
        return error_no_memory(err);
    }
    writer->at = writer->packet + LENGTH_BYTES;
    RECORD(writer, CAPTURE_START, version);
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
    if (type->traits != 0 && writer->version != CAPTURE_FIRST_VERSION) {
        RECORD(writer, CAPTURE_TRAITS, type->traits, type->entries);
        for (size_t i = 0; i < type->members.count; i++) {
            const struct heap_member *member = &type->members.items[i];
            RECORD(writer, CAPTURE_MEMBER, member->offset, length_of(member->name));
            put_bytes(writer, member->name, length_of(member->name));
        }
    }
    for (size_t i = 0; i < type->frames.count; i++) {
        const struct heap_frame *frame = &type->frames.items[i];
        if (frame_language(frame->pc) == LANGUAGE_NATIVE) {
            capture_frame(writer, frame->pc);
        } else if (writer->version != CAPTURE_FIRST_VERSION && frame->name != NULL) {
            RECORD(writer, CAPTURE_NAMED_FRAME, frame->pc, length_of(frame->name));
            put_bytes(writer, frame->name, length_of(frame->name));
        }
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

void capture_registers(struct capture_writer *writer, const struct frame_registers *registers)
{
    if (writer->version == CAPTURE_FIRST_VERSION) {
        return;
    }
    RECORD(writer, CAPTURE_REGISTERS, registers->sp, registers->known);
    for (unsigned i = 0; i < registers_count(registers->known); i++) {
        writer->at = leb128_put(writer->at, registers->values[i]);
    }
}

void capture_tls(struct capture_writer *writer, struct heap_tls tls)
{
    if (writer->version != CAPTURE_FIRST_VERSION) {
        RECORD(writer, CAPTURE_TLS, tls.module, tls.address);
    }
}

void capture_root(struct capture_writer *writer, const struct heap_root *root, const char *name)
{
    RECORD(writer, CAPTURE_ROOT, root->kind, root->thread, root->frame, root->start,
           length_of(name));
    put_bytes(writer, name, length_of(name));
    writer->offset = 0;
}

void capture_borrowed(struct capture_writer *writer, const struct id_map *borrowed)
{
    for (size_t i = 0; writer->version != CAPTURE_FIRST_VERSION && i < borrowed->capacity; i++) {
        if (borrowed->entries[i].key != 0) {
            RECORD(writer, CAPTURE_BORROWED, borrowed->entries[i].key);
        }
    }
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

static void put_thread(struct capture_writer *writer, const struct heap_thread *thread)
{
    capture_thread(writer, thread->tid, thread->name);
    for (size_t i = 0; i < thread->frames.count; i++) {
        capture_frame(writer, thread->frames.items[i].pc);
        if (i < thread->registers.count) {
            capture_registers(writer, &thread->registers.items[i]);
        }
    }
    for (size_t i = 0; i < thread->tls.count; i++) {
        capture_tls(writer, thread->tls.items[i]);
    }
}

static void put_roots(struct capture_writer *writer, const struct heap_catalog *catalog)
{
    struct heap_root open = {.kind = ROOT_KINDS};
    for (size_t i = 0; i < catalog->roots.count; i++) {
        const struct heap_root *root = &catalog->roots.items[i];
        bool is_symbol = root->kind == ROOT_GLOBAL && !root->is_variable;
        if (!is_symbol) {
            open = *root;
            capture_root(writer, &open, root->name);
        }
        for (size_t n = 0; n < root->pointer_count; n++) {
            struct heap_pointer pointer = catalog->pointers.items[root->first_pointer + n];
            uint64_t address = root->start + pointer.offset;
            /* A symbol need not start at a whole word, but a root must. */
            if (is_symbol && n == 0 &&
                (open.kind != ROOT_GLOBAL || open.is_variable ||
                 address < open.start + writer->offset ||
                 catalog_find_module(catalog, address) !=
                     catalog_find_module(catalog, open.start))) {
                open = (struct heap_root){.kind = ROOT_GLOBAL, .start = address};
                capture_root(writer, &open, "");
            }
            pointer.offset = address - open.start;
            capture_pointer(writer, pointer);
        }
    }
}

void capture_catalog(struct capture_writer *writer, const struct heap_catalog *catalog)
{
    for (size_t i = 0; i < catalog->modules.count; i++) {
        const struct heap_module *module = &catalog->modules.items[i];
        capture_module(writer, module->start, module->end, module->bias, module->path,
                       module->build_id);
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        capture_type(writer, &catalog->types.items[i]);
    }
    for (size_t i = 0; i < catalog->threads.count; i++) {
        put_thread(writer, &catalog->threads.items[i]);
    }
    put_roots(writer, catalog);
    capture_borrowed(writer, &catalog->borrowed);
    for (size_t i = 0; i < catalog->notes.count; i++) {
        capture_note(writer, catalog->notes.items[i], strlen(catalog->notes.items[i]));
    }
    capture_summary(writer, catalog);
}

static inline void put_pointers(struct capture_writer *writer, uint8_t *at,
                                const struct heap_pointer *pointers, size_t count)
{
    uint64_t offset = writer->offset;
    uint64_t target = writer->target;
    for (size_t i = 0; i < count; i++) {
        struct heap_pointer pointer = pointers[i];
        bool is_interior = pointer.inside != 0 && writer->version != CAPTURE_FIRST_VERSION;
        uint64_t step = pointer.target - target;
        at = make_room(writer, at);
        *at++ = is_interior ? CAPTURE_INTERIOR_POINTER : CAPTURE_POINTER;
        at = leb128_put(at, (pointer.offset - offset) / HEAP_WORD_BYTES);
        at = leb128_put(at, step << 1 ^ -(step >> 63));
        if (is_interior) {
            at = leb128_put(at, pointer.inside);
        }
        offset = pointer.offset + HEAP_WORD_BYTES;
        target = pointer.target;
    }
    writer->at = at;
    writer->offset = offset;
    writer->target = target;
}

void capture_block(struct capture_writer *writer, const struct heap_block *block)
{
    uint8_t *at = make_room(writer, writer->at);
    *at++ = block->is_text && writer->version != CAPTURE_FIRST_VERSION ? CAPTURE_TEXT_BLOCK
                                                                       : CAPTURE_BLOCK;
    at = leb128_put(at, block->address - writer->block_end);
    at = leb128_put(at, block->size / HEAP_WORD_BYTES);
    at = leb128_put(at, (uint64_t)block->type << 2 | block->reach);
    writer->block_end = block->address + block->size;
    writer->offset = 0;
    writer->target = block->address;
    put_pointers(writer, at, block->pointers, block->pointer_count);
}

void capture_pointer(struct capture_writer *writer, struct heap_pointer pointer)
{
    put_pointers(writer, writer->at, &pointer, 1);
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
    return capture_stop(writer, err);
}

bool capture_stop(struct capture_writer *writer, struct error *err)
{
    flush(writer);
    memory_free(writer->packet);
    writer->packet = NULL;
    if (writer->failed) {
        *err = writer->failure;
    }
    return !writer->failed;
}

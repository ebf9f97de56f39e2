#include <inttypes.h>
#include <string.h>

#include "common/buffer.h"
#include "common/text.h"
#include "protocol/capture.h"
#include "protocol/leb128.h"

/* No address space is larger, and sums of numbers below it cannot overflow. */
#define ADDRESS_LIMIT (UINT64_C(1) << 57)

enum stage {
    STAGE_START,
    STAGE_CATALOG,
    STAGE_BLOCKS,
    STAGE_ENDED
};

struct capture_reader {
    struct heap_consumer consumer;
    struct namer namer;
    struct heap_catalog catalog;
    struct buffer input;
    enum stage stage;
    uint64_t version;
    const uint8_t *at;
    const uint8_t *end;
    bool malformed;
    struct heap_block block;
    bool block_pending; /* its pointers may still come */
    ARRAY(struct heap_pointer) pointers;
    uint64_t offset;
    uint64_t target;
    uint64_t blocks;
};

/* receive() has left room behind the input for reading ahead. */
__attribute__((always_inline)) static inline uint64_t get_number(struct capture_reader *reader)
{
    uint64_t number = 0;
    const uint8_t *next = leb128_get(reader->at, &number);
    if (next == NULL || next > reader->end) {
        reader->malformed = true;
        return 0;
    }
    reader->at = next;
    return number;
}

__attribute__((always_inline)) static inline uint64_t get_below(struct capture_reader *reader,
                                                                uint64_t limit)
{
    uint64_t number = get_number(reader);
    if (number >= limit) {
        reader->malformed = true;
        return 0;
    }
    return number;
}

static const char *get_bytes(struct capture_reader *reader, uint64_t *size)
{
    if (*size > (uint64_t)(reader->end - reader->at)) {
        reader->malformed = true;
        *size = 0;
    }
    reader->at += *size;
    return (const char *)reader->at - *size;
}

static uint64_t get_length(struct capture_reader *reader)
{
    return get_below(reader, CAPTURE_MAX_TEXT_BYTES + 1);
}

static bool get_text(struct capture_reader *reader, uint64_t size, char **text)
{
    const char *bytes = get_bytes(reader, &size);
    *text = text_copy_bytes(bytes, size);
    return *text != NULL;
}

#define LAST(array) ((array).items[(array).count - 1])

/* The readers of the catalog's records return false when out of memory. */
static bool read_module(struct capture_reader *reader)
{
    struct heap_catalog *catalog = &reader->catalog;
    struct heap_module module = {.start = get_number(reader)};
    module.end = get_number(reader);
    module.bias = get_number(reader);
    uint64_t path_length = get_length(reader);
    uint64_t build_id_length = get_below(reader, HEAP_BUILD_ID_DIGITS + 1);
    reader->malformed |= module.end <= module.start ||
                         (catalog->modules.count > 0 && module.start < LAST(catalog->modules).end);
    if (!ARRAY_PUSH(&catalog->modules, module) ||
        !get_text(reader, path_length, &LAST(catalog->modules).path) ||
        !get_text(reader, build_id_length, &LAST(catalog->modules).build_id)) {
        return false;
    }
    const char *build_id = LAST(catalog->modules).build_id;
    reader->malformed |= build_id[strspn(build_id, "0123456789abcdef")] != '\0';
    return true;
}

static bool read_type(struct capture_reader *reader)
{
    struct heap_type type = {.small_sizes = get_number(reader)};
    type.has_large = get_number(reader) != 0;
    return ARRAY_PUSH(&reader->catalog.types, type) &&
           get_text(reader, get_length(reader), &LAST(reader->catalog.types).name);
}

/* The first type stands for none. */
static bool follows_type(struct capture_reader *reader)
{
    reader->malformed |=
        reader->version == CAPTURE_FIRST_VERSION || reader->catalog.types.count < 2;
    return !reader->malformed;
}

static void read_traits(struct capture_reader *reader)
{
    if (follows_type(reader)) {
        LAST(reader->catalog.types).traits = (unsigned)get_below(reader, TRAITS_END);
        LAST(reader->catalog.types).entries = get_below(reader, ADDRESS_LIMIT);
    }
}

static bool read_member(struct capture_reader *reader)
{
    struct heap_member member = {.offset = get_below(reader, ADDRESS_LIMIT)};
    if (!follows_type(reader)) {
        return true;
    }
    struct heap_type *type = &LAST(reader->catalog.types);
    reader->malformed |= type->members.count > 0 && member.offset < LAST(type->members).offset;
    return ARRAY_PUSH(&type->members, member) &&
           get_text(reader, get_length(reader), &LAST(type->members).name);
}

static bool read_thread(struct capture_reader *reader)
{
    struct heap_thread thread = {.tid = get_below(reader, INT32_MAX)};
    return ARRAY_PUSH(&reader->catalog.threads, thread) &&
           get_text(reader, get_length(reader), &LAST(reader->catalog.threads).name);
}

static bool read_frame(struct capture_reader *reader, bool has_name)
{
    struct heap_frame frame = {.pc = get_number(reader)};
    struct heap_catalog *catalog = &reader->catalog;
    /* The types come before the threads, and the first has no frames. */
    reader->malformed |= catalog->threads.count == 0 && catalog->types.count < 2;
    reader->malformed |= has_name && reader->version == CAPTURE_FIRST_VERSION;
    if (reader->malformed) {
        return true;
    }
    frame_list *frames =
        catalog->threads.count > 0 ? &LAST(catalog->threads).frames : &LAST(catalog->types).frames;
    return ARRAY_PUSH(frames, frame) &&
           (!has_name || get_text(reader, get_length(reader), &LAST(*frames).name));
}

static bool read_registers(struct capture_reader *reader)
{
    struct frame_registers registers = {.sp = get_number(reader)};
    registers.known = (uint32_t)get_below(reader, UINT64_C(1) << REGISTERS_NUMBERS);
    reader->malformed |= reader->version == CAPTURE_FIRST_VERSION ||
                         registers_count(registers.known) > REGISTERS_MAX_KNOWN ||
                         reader->catalog.threads.count == 0;
    if (reader->malformed) {
        return true;
    }
    for (unsigned i = 0; i < registers_count(registers.known); i++) {
        registers.values[i] = get_number(reader);
    }
    /* No frame has them twice, and none after a frame that has none. */
    struct heap_thread *thread = &LAST(reader->catalog.threads);
    reader->malformed |= thread->registers.count + 1 != thread->frames.count;
    return ARRAY_PUSH(&thread->registers, registers);
}

static bool read_tls(struct capture_reader *reader)
{
    struct heap_tls tls = {.module = get_number(reader)};
    tls.address = get_below(reader, ADDRESS_LIMIT);
    reader->malformed |=
        reader->version == CAPTURE_FIRST_VERSION || reader->catalog.threads.count == 0;
    return reader->malformed || ARRAY_PUSH(&LAST(reader->catalog.threads).tls, tls);
}

static bool read_root(struct capture_reader *reader)
{
    struct heap_catalog *catalog = &reader->catalog;
    struct heap_root root = {.kind = (enum root_kind)get_below(reader, ROOT_KINDS),
                             .first_pointer = catalog->pointers.count};
    bool of_thread = heap_is_of_thread(root.kind);
    root.thread = (uint32_t)get_below(reader, of_thread ? catalog->threads.count : 1);
    root.frame = (uint32_t)get_below(reader, INT32_MAX);
    root.start = get_below(reader, ADDRESS_LIMIT);
    reader->offset = 0;
    uint64_t length = get_length(reader);
    root.is_variable = length > 0 && (root.kind == ROOT_GLOBAL || root.kind == ROOT_FRAME);
    return ARRAY_PUSH(&catalog->roots, root) &&
           get_text(reader, length, &LAST(catalog->roots).name);
}

__attribute__((always_inline)) static inline struct heap_pointer
get_pointer(struct capture_reader *reader, uint8_t tag, uint64_t holder_size)
{
    struct heap_pointer pointer = {.offset = reader->offset +
                                             get_below(reader, ADDRESS_LIMIT) * HEAP_WORD_BYTES};
    uint64_t step = get_number(reader);
    pointer.target = reader->target + (step >> 1 ^ -(step & 1));
    if (tag == CAPTURE_INTERIOR_POINTER) {
        pointer.inside = get_below(reader, ADDRESS_LIMIT);
        reader->malformed |= reader->version == CAPTURE_FIRST_VERSION;
    }
    reader->malformed |= pointer.offset >= holder_size;
    reader->offset = pointer.offset + HEAP_WORD_BYTES;
    reader->target = pointer.target;
    return pointer;
}

static bool read_root_pointer(struct capture_reader *reader, uint8_t tag)
{
    struct heap_pointer pointer = get_pointer(reader, tag, ADDRESS_LIMIT);
    reader->malformed |= reader->catalog.roots.count == 0;
    if (reader->malformed) {
        return true;
    }
    LAST(reader->catalog.roots).pointer_count++;
    return ARRAY_PUSH(&reader->catalog.pointers, pointer);
}

static bool read_borrowed(struct capture_reader *reader)
{
    uint64_t address = get_below(reader, ADDRESS_LIMIT);
    reader->malformed |= reader->version == CAPTURE_FIRST_VERSION || address == 0;
    if (reader->malformed) {
        return true;
    }
    uint64_t *is_borrowed = id_map_slot(&reader->catalog.borrowed, address);
    if (is_borrowed != NULL) {
        *is_borrowed = 1;
    }
    return is_borrowed != NULL;
}

static bool read_note(struct capture_reader *reader)
{
    return ARRAY_PUSH(&reader->catalog.notes, NULL) &&
           get_text(reader, get_length(reader), &LAST(reader->catalog.notes));
}

static bool read_summary(struct capture_reader *reader, struct error *err)
{
    struct heap_catalog *catalog = &reader->catalog;
    catalog->blocks = get_below(reader, ADDRESS_LIMIT);
    catalog->bytes = get_below(reader, ADDRESS_LIMIT);
    catalog->lowest = get_below(reader, ADDRESS_LIMIT);
    catalog->highest = get_below(reader, ADDRESS_LIMIT);
    catalog->has_contents = get_number(reader) != 0;
    reader->malformed |= catalog->types.count == 0;
    reader->stage = STAGE_BLOCKS;
    return reader->malformed || (names_resolve(catalog, &reader->namer, err) &&
                                 reader->consumer.begin(reader->consumer.context, catalog, err));
}

static bool read_catalog_record(struct capture_reader *reader, uint8_t tag, struct error *err)
{
    switch (tag) {
    case CAPTURE_MODULE:
        return read_module(reader) || error_no_memory(err);
    case CAPTURE_TYPE:
        return read_type(reader) || error_no_memory(err);
    case CAPTURE_TRAITS:
        read_traits(reader);
        return true;
    case CAPTURE_MEMBER:
        return read_member(reader) || error_no_memory(err);
    case CAPTURE_THREAD:
        return read_thread(reader) || error_no_memory(err);
    case CAPTURE_FRAME:
    case CAPTURE_NAMED_FRAME:
        return read_frame(reader, tag == CAPTURE_NAMED_FRAME) || error_no_memory(err);
    case CAPTURE_REGISTERS:
        return read_registers(reader) || error_no_memory(err);
    case CAPTURE_TLS:
        return read_tls(reader) || error_no_memory(err);
    case CAPTURE_ROOT:
        return read_root(reader) || error_no_memory(err);
    case CAPTURE_POINTER:
    case CAPTURE_INTERIOR_POINTER:
        return read_root_pointer(reader, tag) || error_no_memory(err);
    case CAPTURE_BORROWED:
        return read_borrowed(reader) || error_no_memory(err);
    case CAPTURE_NOTE:
        return read_note(reader) || error_no_memory(err);
    case CAPTURE_SUMMARY:
        return read_summary(reader, err);
    default:
        reader->malformed = true;
        return true;
    }
}

static bool deliver_block(struct capture_reader *reader, struct error *err)
{
    if (!reader->block_pending) {
        return true;
    }
    reader->block_pending = false;
    reader->block.pointers = reader->pointers.items;
    reader->block.pointer_count = reader->pointers.count;
    return reader->consumer.block(reader->consumer.context, &reader->block, err);
}

static void read_block(struct capture_reader *reader)
{
    struct heap_block *block = &reader->block;
    block->address += block->size + get_below(reader, ADDRESS_LIMIT);
    block->size = get_below(reader, ADDRESS_LIMIT) * HEAP_WORD_BYTES;
    uint64_t kind = get_below(reader, reader->catalog.types.count << 2);
    block->type = (uint32_t)(kind >> 2);
    block->reach = (enum reach)(kind & 3);
    reader->malformed |= block->size == 0 || block->reach > REACH_LEAKED_INDIRECTLY ||
                         block->address < reader->catalog.lowest ||
                         block->address + block->size > reader->catalog.highest ||
                         ++reader->blocks > reader->catalog.blocks;
    reader->block_pending = true;
    reader->pointers.count = 0;
    reader->offset = 0;
    reader->target = block->address;
}

static bool read_contents(struct capture_reader *reader, struct error *err)
{
    uint64_t size = get_number(reader);
    const char *bytes = get_bytes(reader, &size);
    reader->malformed |= size % HEAP_WORD_BYTES != 0;
    return reader->malformed || reader->consumer.contents == NULL ||
           reader->consumer.contents(reader->consumer.context, bytes, size, err);
}

static bool read_block_record(struct capture_reader *reader, uint8_t tag, struct error *err)
{
    if (tag == CAPTURE_POINTER || tag == CAPTURE_INTERIOR_POINTER) {
        struct heap_pointer pointer =
            get_pointer(reader, tag, reader->block_pending ? reader->block.size : 0);
        return ARRAY_PUSH(&reader->pointers, pointer) || error_no_memory(err);
    }
    if (!deliver_block(reader, err)) {
        return false;
    }
    if (tag == CAPTURE_BLOCK ||
        (tag == CAPTURE_TEXT_BLOCK && reader->version != CAPTURE_FIRST_VERSION)) {
        reader->block.is_text = tag == CAPTURE_TEXT_BLOCK;
        read_block(reader);
        return true;
    }
    if (tag == CAPTURE_CONTENTS) {
        return read_contents(reader, err);
    }
    reader->malformed |= tag != CAPTURE_END || reader->blocks != reader->catalog.blocks;
    reader->stage = STAGE_ENDED;
    return reader->malformed || reader->consumer.end(reader->consumer.context, err);
}

static bool read_start(struct capture_reader *reader, uint8_t tag, struct error *err)
{
    reader->malformed |= tag != CAPTURE_START || reader->stage != STAGE_START;
    reader->stage = STAGE_CATALOG;
    reader->version = get_number(reader);
    reader->catalog.has_offsets = reader->version != CAPTURE_FIRST_VERSION;
    if (reader->malformed ||
        (reader->version >= CAPTURE_FIRST_VERSION && reader->version <= CAPTURE_VERSION)) {
        return true;
    }
    error_set(err, ERROR_PROTOCOL,
              "the agent captures heaps in format %" PRIu64 ", which this hpcmd cannot read",
              reader->version);
    return error_hint(err, "use the hpcmd that came with the agent, or a newer one");
}

static bool read_record(struct capture_reader *reader, uint8_t tag, struct error *err)
{
    if (reader->stage == STAGE_BLOCKS) {
        return read_block_record(reader, tag, err);
    }
    return reader->stage == STAGE_CATALOG ? read_catalog_record(reader, tag, err)
                                          : read_start(reader, tag, err);
}

static bool read_packet(struct capture_reader *reader, struct error *err)
{
    while (reader->at < reader->end && !reader->malformed) {
        if (!read_record(reader, *reader->at++, err)) {
            return false;
        }
    }
    return true;
}

static bool receive(void *context, const void *data, size_t size, struct error *err)
{
    struct capture_reader *reader = context;
    buffer_append(&reader->input, data, size);
    char *spare = buffer_reserve(&reader->input, LEB128_MAX_BYTES);
    if (spare == NULL || reader->input.failed) {
        return error_no_memory(err);
    }
    memset(spare, 0, LEB128_MAX_BYTES);
    size_t done = 0;
    uint32_t length = 0;
    while (!reader->malformed && reader->input.size - done >= sizeof length) {
        memcpy(&length, reader->input.data + done, sizeof length);
        reader->malformed = length == 0 || length > CAPTURE_PACKET_BYTES;
        if (reader->input.size - done - sizeof length < length) {
            break;
        }
        reader->at = (const uint8_t *)reader->input.data + done + sizeof length;
        reader->end = reader->at + length;
        done += sizeof length + length;
        if (!read_packet(reader, err)) {
            return false;
        }
    }
    buffer_consume(&reader->input, done);
    return !reader->malformed ||
           error_set(err, ERROR_PROTOCOL, "the agent sent a malformed heap capture");
}

struct capture_reader *capture_reader_new(struct heap_consumer consumer, struct namer namer)
{
    struct capture_reader *reader = memory_alloc(sizeof *reader);
    if (reader != NULL) {
        reader->consumer = consumer;
        reader->namer = namer;
    }
    return reader;
}

struct sink capture_reader_sink(struct capture_reader *reader)
{
    return (struct sink){.write = receive, .context = reader};
}

bool capture_reader_finish(const struct capture_reader *reader, struct error *err)
{
    return (reader->stage == STAGE_ENDED && reader->input.size == 0) ||
           error_set(err, ERROR_PROTOCOL, "the agent's heap capture stopped before its end");
}

void capture_reader_free(struct capture_reader *reader)
{
    if (reader != NULL) {
        catalog_free(&reader->catalog);
        buffer_free(&reader->input);
        ARRAY_FREE(&reader->pointers);
        memory_free(reader);
    }
}

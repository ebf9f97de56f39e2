/* Puts each block together from the objects that stand for it. */
#include "cli/dumps/parts.h"

enum {
    HEADER_WORDS = HPROF_INSTANCE_HEADER_BYTES / HEAP_WORD_BYTES,
    TAIL_FIELD_BYTES = HPROF_TAIL_WORDS * HPROF_ID_BYTES,
    TAKE_WORDS = INPUT_TAKE_BYTES / HPROF_ID_BYTES,
};

static uint64_t end_of(const struct assembly *assembly)
{
    return assembly->block.address + assembly->block.size;
}

static void end_part(struct assembly *assembly)
{
    for (size_t i = 0; i < assembly->doubtful_count; i++) {
        assembly->pointers.items[assembly->first_doubtful + i].offset = FIGURE_UNKNOWN;
    }
    assembly->doubtful_count = 0;
    assembly->tails_may_follow = assembly->in_head = false;
}

void dump_end_block(struct dump_reader *reader)
{
    struct assembly *assembly = &reader->assembly;
    struct error err;
    if (assembly->block.size == 0 || reader->input.failed) {
        return;
    }
    end_part(assembly);
    if (reader->annex != NULL) {
        dump_complete_block(reader);
    }
    assembly->block.pointers = assembly->pointers.items;
    assembly->block.pointer_count = assembly->pointers.count;
    if (assembly->last_part >= end_of(assembly)) {
        input_damaged(&reader->input, "a part of a huge block is missing");
    } else if (!reader->input.failed &&
               !reader->consumer.block(reader->consumer.context, &assembly->block, &err)) {
        input_fail(&reader->input, &err);
    }
    assembly->block = (struct heap_block){.address = end_of(assembly)};
    assembly->pointers.count = 0;
}

static bool begin_block(struct dump_reader *reader, uint64_t id, uint32_t type)
{
    dump_end_block(reader);
    if (id < end_of(&reader->assembly) || id == 0 || id >= DUMP_ADDRESS_LIMIT) {
        input_damaged(&reader->input, "blocks overlap or are out of order");
    }
    reader->assembly.block = (struct heap_block){.address = id, .type = type};
    return !reader->input.failed;
}

/* An array is a block, or the next chunk of a huge one. */
static bool begin_part(struct dump_reader *reader, uint64_t id, uint32_t type)
{
    struct assembly *assembly = &reader->assembly;
    if (id > assembly->last_part || id != end_of(assembly) || assembly->block.size == 0) {
        return begin_block(reader, id, type);
    }
    end_part(assembly);
    assembly->block.type = type;
    return true;
}

static void add_words(struct dump_reader *reader, const uint8_t *words, size_t count,
                      uint64_t offset)
{
    struct assembly *assembly = &reader->assembly;
    if (!ARRAY_RESERVE(&assembly->pointers, assembly->pointers.count + count)) {
        input_no_memory(&reader->input);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t target = input_decode(words + i * HPROF_ID_BYTES, HPROF_ID_BYTES);
        if (target != 0) {
            assembly->pointers.items[assembly->pointers.count++] =
                (struct heap_pointer){offset + i * HEAP_WORD_BYTES, target, 0};
        }
    }
}

void dump_read_small_block(struct dump_reader *reader, uint64_t id, const struct dump_class *class,
                           uint64_t field_bytes)
{
    uint64_t references = max_u64(class->size, HPROF_INSTANCE_HEADER_BYTES);
    if (field_bytes != references && field_bytes != references + class->size) {
        input_damaged(&reader->input, "an object does not fit its class");
    } else if (begin_block(reader, id, class->type)) {
        /* The first two words are fields of the superclass, which come last. */
        const uint8_t *fields = input_take(&reader->input, field_bytes);
        size_t own_words = references / HEAP_WORD_BYTES - HEADER_WORDS;
        add_words(reader, fields + own_words * HPROF_ID_BYTES, HEADER_WORDS, 0);
        add_words(reader, fields, own_words, HPROF_INSTANCE_HEADER_BYTES);
        reader->assembly.block.size = class->size;
    }
}

void dump_read_large_block(struct dump_reader *reader, uint64_t id, uint32_t type, uint64_t length)
{
    struct assembly *assembly = &reader->assembly;
    if (!begin_part(reader, id, type)) {
        return;
    }
    uint64_t offset = assembly->block.size;
    size_t first = assembly->pointers.count;
    for (uint64_t done = 0; done < length && !reader->input.failed; done += TAKE_WORDS) {
        size_t count = min_u64(length - done, TAKE_WORDS);
        add_words(reader, input_take(&reader->input, count * HPROF_ID_BYTES), count,
                  offset + done * HEAP_WORD_BYTES);
    }
    /* A pointer that was moved took the first empty slot, so no slot before it is empty. */
    size_t run = 0;
    while (reader->annex == NULL && first + run < assembly->pointers.count &&
           assembly->pointers.items[first + run].offset == offset + run * HEAP_WORD_BYTES) {
        run++;
    }
    assembly->first_doubtful = first;
    assembly->doubtful_count = run;
    assembly->tails_may_follow = assembly->pointers.count > first;
    assembly->tail_offset = offset + (length - 1) * HEAP_WORD_BYTES;
    assembly->block.size += HPROF_ARRAY_HEADER_BYTES + length * HEAP_WORD_BYTES;
}

void dump_read_plain_block(struct dump_reader *reader, uint64_t id, uint64_t length)
{
    if (length % HEAP_WORD_BYTES != 0) {
        input_damaged(&reader->input, "a block has an impossible size");
    } else if (begin_part(reader, id, 0)) {
        input_skip(&reader->input, length);
        reader->assembly.block.size += HPROF_ARRAY_HEADER_BYTES + length;
    }
}

void dump_read_huge_head(struct dump_reader *reader, uint64_t id, uint64_t length)
{
    struct assembly *assembly = &reader->assembly;
    if (!begin_block(reader, id, 0)) {
        return;
    }
    assembly->block.size = HPROF_ARRAY_HEADER_BYTES + length * HEAP_WORD_BYTES;
    assembly->tail_offset = 0;
    assembly->tails_may_follow = assembly->in_head = true;
    for (; length > 0 && !reader->input.failed; length--) {
        assembly->last_part =
            max_u64(assembly->last_part, input_number(&reader->input, HPROF_ID_BYTES));
    }
}

void dump_read_tail(struct dump_reader *reader, uint64_t id, uint64_t field_bytes)
{
    struct assembly *assembly = &reader->assembly;
    if (!assembly->tails_may_follow || id != end_of(assembly) || field_bytes != TAIL_FIELD_BYTES ||
        (!assembly->in_head &&
         assembly->pointers.items[assembly->pointers.count - 1].target != id)) {
        input_damaged(&reader->input, "a tail belongs to no array");
        return;
    }
    /* An array's last slot only leads here, and with a tail nothing was moved. */
    assembly->pointers.count -= assembly->in_head ? 0 : 1;
    assembly->doubtful_count = 0;
    assembly->tails_may_follow = assembly->in_head;
    add_words(reader, input_take(&reader->input, TAIL_FIELD_BYTES), HPROF_TAIL_WORDS,
              assembly->tail_offset);
    assembly->tail_offset += TAIL_FIELD_BYTES;
    assembly->block.size += HPROF_INSTANCE_HEADER_BYTES;
}

/* A list names only blocks that came before it. A full one ends with the id of the next. */
void dump_read_leaks(struct dump_reader *reader, uint64_t length)
{
    struct input *input = &reader->input;
    bool is_full = length == LEAK_ARRAY_LENGTH;
    dump_end_block(reader);
    for (uint64_t i = is_full ? 1 : 0; i < length && !input->failed; i++) {
        if (!graph_mark_leaked(reader->graph, input_number(input, HPROF_ID_BYTES))) {
            input_damaged(input, "a leak is no block");
        }
    }
    reader->leak_array = is_full ? input_number(input, HPROF_ID_BYTES) : 0;
}

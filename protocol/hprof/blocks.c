/* Blocks as objects to which both MAT and VisualVM charge exactly the block's size. */
#include "protocol/hprof/parts.h"

enum {
    HEADER_WORDS = HPROF_ARRAY_HEADER_BYTES / HEAP_WORD_BYTES,
    PAIR_BYTES = 2 * HPROF_ID_BYTES,
    TAIL_BYTES = HPROF_INSTANCE_HEADER_BYTES
};

/* Half the limit, so that the last chunk can take the remainder and is never small. */
#define CHUNK_BYTES (HPROF_HUGE_BYTES / 2)

/* MAT reads an object array into its memory, even one of nulls. It skips an array of bytes. */
#define MAX_NULLS_BYTES (16 * MIB)

/* A block, or a part of a huge one. The pointers' offsets count from `address - offset`. */
struct piece {
    uint64_t address;
    uint64_t offset;
    uint64_t size;
    const struct heap_pointer *pointers;
    size_t pointer_count;
};

static uint64_t word_of(const struct piece *piece, size_t pointer)
{
    return (piece->pointers[pointer].offset - piece->offset) / HEAP_WORD_BYTES;
}

static void write_instance(struct hprof_writer *writer, const struct heap_block *block,
                           uint64_t class_id)
{
    uint64_t references = max_u64(block->size, HPROF_INSTANCE_HEADER_BYTES);
    uint64_t longs = writer->catalog->has_contents ? block->size : 0;
    hprof_begin_instance(&writer->stream, block->address, class_id, references + longs);
    uint8_t *fields = hprof_take(&writer->stream, references);
    /* For so few bytes, the instruction that gcc makes of memset() takes longer than all the rest.
     */
    for (uint64_t at = 0; at < references; at += PAIR_BYTES) {
        memset(fields + min_u64(at, references - PAIR_BYTES), 0, PAIR_BYTES);
    }
    for (size_t i = 0; i < block->pointer_count; i++) {
        /* The first two words are fields of the superclass, which come last. */
        uint64_t offset = block->pointers[i].offset;
        offset += offset < HPROF_INSTANCE_HEADER_BYTES ? references : 0;
        hprof_store(fields + offset - HPROF_INSTANCE_HEADER_BYTES, block->pointers[i].target,
                    HPROF_ID_BYTES);
    }
    writer->owed.written = longs;
    writer->owed.as_longs = true;
}

static void write_bytes(struct hprof_writer *writer, uint64_t address, uint64_t size,
                        bool with_contents)
{
    uint64_t length = size - HPROF_ARRAY_HEADER_BYTES;
    hprof_begin_primitive_array(&writer->stream, address, HPROF_BYTE, length);
    if (with_contents) {
        writer->owed.written = length;
        writer->owed.ignored = HPROF_ARRAY_HEADER_BYTES;
        writer->owed.as_longs = false;
    } else {
        hprof_put_zeros(&writer->stream, length);
    }
}

/* Holds the pointers from number `next` on, as far as they lie in the six words from `word`. */
static size_t write_tail(struct hprof_stream *stream, uint64_t id, const struct piece *piece,
                         size_t next, uint64_t word)
{
    hprof_begin_instance(stream, id, fixed_class_id(CLASS_TAIL),
                         (uint64_t)HPROF_TAIL_WORDS * HPROF_ID_BYTES);
    for (uint64_t end = word + HPROF_TAIL_WORDS; word < end; word++) {
        hprof_put_id(stream, next < piece->pointer_count && word_of(piece, next) == word
                                 ? piece->pointers[next++].target
                                 : 0);
    }
    return next;
}

static void write_array(struct hprof_writer *writer, const struct heap_block *block,
                        const struct piece *piece, uint64_t class_id)
{
    struct hprof_stream *stream = &writer->stream;
    /* The header costs the last three words their slots. Their pointers move to empty slots;
     * if there are too few, the last six words move to an object that costs two more. */
    uint64_t words = piece->size / HEAP_WORD_BYTES;
    bool has_tail = piece->pointer_count > words - HEADER_WORDS;
    uint64_t slots = words - (has_tail ? HPROF_TAIL_WORDS : HEADER_WORDS);
    size_t in_place = piece->pointer_count;
    while (in_place > 0 && word_of(piece, in_place - 1) >= slots) {
        in_place--;
    }
    size_t moved = has_tail ? piece->pointer_count : in_place;

    hprof_begin_object_array(stream, piece->address, class_id, slots + (has_tail ? 1 : 0));
    uint64_t slot = 0;
    for (size_t i = 0; i <= in_place; i++, slot++) {
        uint64_t next = i < in_place ? word_of(piece, i) : slots;
        for (; slot < next && moved < piece->pointer_count; slot++) {
            hprof_annex_move(writer, block, piece->offset / HEAP_WORD_BYTES + slot,
                             piece->pointers[moved].offset);
            hprof_put_id(stream, piece->pointers[moved++].target);
        }
        if (slot < next) {
            hprof_put_zeros(stream, (next - slot) * HPROF_ID_BYTES);
        }
        slot = next;
        if (i < in_place) {
            hprof_put_id(stream, piece->pointers[i].target);
        }
    }
    if (has_tail) {
        uint64_t tail = piece->address + piece->size - TAIL_BYTES;
        hprof_put_id(stream, tail);
        write_tail(stream, tail, piece, in_place, slots);
    }
}

static uint64_t chunk_size(uint64_t remaining)
{
    return remaining > HPROF_HUGE_BYTES ? CHUNK_BYTES : remaining;
}

/* Takes the next `size` bytes off `rest`. */
static struct piece cut_piece(struct piece *rest, uint64_t size)
{
    struct piece piece = {rest->address, rest->offset, size, rest->pointers, 0};
    while (piece.pointer_count < rest->pointer_count &&
           rest->pointers[piece.pointer_count].offset < rest->offset + size) {
        piece.pointer_count++;
    }
    rest->address += size;
    rest->offset += size;
    rest->size -= size;
    /* Without any, `pointers` may be NULL. */
    if (piece.pointer_count > 0) {
        rest->pointers += piece.pointer_count;
        rest->pointer_count -= piece.pointer_count;
    }
    return piece;
}

/* The head points to the chunks, and to tails that hold the words in whose place it stands. */
static void write_head(struct hprof_stream *stream, struct piece *rest)
{
    uint64_t slots = rest->size / CHUNK_BYTES;
    uint64_t tails = (HEADER_WORDS + slots + 2) / 3;
    uint64_t array_bytes = HPROF_ARRAY_HEADER_BYTES + (slots + tails) * HPROF_ID_BYTES;
    struct piece head = cut_piece(rest, array_bytes + tails * TAIL_BYTES);
    hprof_begin_object_array(stream, head.address, fixed_class_id(CLASS_HUGE), slots + tails);
    for (uint64_t i = 0; i < tails; i++) {
        hprof_put_id(stream, head.address + array_bytes + i * TAIL_BYTES);
    }
    for (uint64_t i = 0, done = 0; i < slots; i++, done += chunk_size(rest->size - done)) {
        hprof_put_id(stream, done < rest->size ? rest->address + done : 0);
    }
    size_t next = 0;
    for (uint64_t i = 0; i < tails; i++) {
        next = write_tail(stream, head.address + array_bytes + i * TAIL_BYTES, &head, next,
                          i * HPROF_TAIL_WORDS);
    }
}

/* Whether a large block is written as if debug information had not given it a type. */
static bool stays_plain(const struct hprof_writer *writer, const struct heap_block *block)
{
    return hprof_is_named(writer, block->type) && block->pointer_count == 0 &&
           writer->names->origins[block->type - writer->names->first_type] == 0 &&
           (writer->catalog->has_contents || block->size > MAX_NULLS_BYTES);
}

void hprof_write_block(struct hprof_writer *writer, const struct heap_block *block,
                       uint64_t class_id)
{
    if (block->size <= HEAP_SMALL_BYTES) {
        write_instance(writer, block, class_id);
        return;
    }
    bool is_plain = block->type == 0;
    if (stays_plain(writer, block)) {
        hprof_annex_type(writer, block);
        is_plain = true;
    }
    bool with_contents = writer->catalog->has_contents && is_plain && block->pointer_count == 0;
    struct piece rest = {block->address, 0, block->size, block->pointers, block->pointer_count};
    if (block->size > HPROF_HUGE_BYTES) {
        write_head(&writer->stream, &rest);
        if (with_contents) {
            writer->owed = (struct owed_contents){
                .ignored = rest.offset, .chunk = rest.address, .end = rest.address + rest.size};
            return;
        }
    }
    while (rest.size > 0) {
        struct piece piece = cut_piece(&rest, chunk_size(rest.size));
        if (is_plain && piece.pointer_count == 0) {
            write_bytes(writer, piece.address, piece.size, with_contents);
        } else {
            write_array(writer, block, &piece, class_id);
        }
    }
}

bool hprof_owes_contents(const struct hprof_writer *writer)
{
    return writer->owed.written > 0 || writer->owed.ignored > 0 ||
           writer->owed.chunk < writer->owed.end;
}

static void put_contents(struct hprof_writer *writer, const uint8_t *data, size_t size)
{
    if (!writer->owed.as_longs) {
        hprof_put_bytes(&writer->stream, data, size);
        return;
    }
    for (size_t at = 0; at < size; at += HEAP_WORD_BYTES) {
        uint64_t word = 0;
        memcpy(&word, data + at, sizeof word);
        hprof_put(&writer->stream, word, sizeof word);
    }
}

bool hprof_write_contents(struct hprof_writer *writer, const uint8_t *data, size_t size)
{
    struct owed_contents *owed = &writer->owed;
    while (size > 0 && hprof_owes_contents(writer)) {
        if (owed->written == 0 && owed->ignored == 0) {
            uint64_t chunk = chunk_size(owed->end - owed->chunk);
            write_bytes(writer, owed->chunk, chunk, true);
            owed->chunk += chunk;
        }
        size_t written = min_u64(size, owed->written);
        size_t ignored = min_u64(size - written, owed->ignored);
        put_contents(writer, data, written);
        owed->written -= written;
        owed->ignored -= ignored;
        data += written + ignored;
        size -= written + ignored;
    }
    return size == 0;
}

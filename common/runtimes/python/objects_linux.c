/* Finds the objects among the blocks, and says which of their words are references.
 *
 * The collector's links, the pointer to the class, weak references and what the allocator's
 * rounding has left over are none. Of a class that is not known here, all other words count.
 */
#include "common/heap/progress.h"
#include "common/runtimes/python/reader.h"

enum {
    MAX_HEADER_BYTES = 32,
    ROUNDING_BYTES = 16,
    MIN_IMMORTAL = 1 << 30,
    /* A program that is not position-independent has its classes and its heap from here up. */
    MIN_ADDRESS = 1 << 22,
    BYTES_DATA = 32,
    STR_POINTERS = 40,
    SET_TABLE = 40,
    SET_SMALL_TABLE = 64,
    SET_SMALL_TABLE_END = 192,
    WEAKREF_OBJECT = 16,
    WEAKREF_LINKS = 40,
    CODE_UNIQUE_ID = 184, /* in 3.14; only a free-threaded build writes it */
    VALUES_VALID_SHIFT = 24,
    /* A container of this length has a type of its own, which tells the length. */
    MIN_SIZED_LENGTH = 1000,
    MAX_SIZED_TYPES = 10000,
    PROGRESS_BLOCKS = 1 << 16
};

/* Offsets count from the start of the block. */
struct object {
    uint64_t address;
    uint64_t header_bytes;
    uint64_t block_bytes;
    struct class *class;
};

/* Since 3.14, the highest 16 bits are flags. */
static bool is_count(struct reader *reader, uint64_t word)
{
    uint64_t count = reader->build.minor >= 14 ? word & ~(UINT64_C(0xf) << 48) : word;
    if (count == 0 || count > UINT32_MAX) {
        return false;
    }
    /* An array of objects would pass for an object, if its second one is a class. */
    return count < MIN_ADDRESS || classes_of(reader, count) == NULL;
}

static bool are_links(uint64_t address)
{
    uint64_t next = peek_word(address);
    return next == 0 ? peek_word(address + WORD) < WORD : next >= MIN_ADDRESS && next >> 57 == 0;
}

/* Whether the block's size suits the class. A datetime without a zone lacks its last word. */
static bool fits(const struct reader *reader, const struct object *object)
{
    const struct class *class = object->class;
    uint64_t room = object->block_bytes - object->header_bytes;
    if (class->kind == KIND_STR && class->is_built_in) {
        return strings_header_bytes(reader, object->address, room) != 0;
    }
    if (class->basic_bytes > room) {
        return class->kind == KIND_OTHER && class->dict_offset == 0 &&
               class->basic_bytes <= room + WORD;
    }
    if (class->is_built_in && (class->kind == KIND_TUPLE || class->kind == KIND_BYTES)) {
        uint64_t length = peek_word(object->address + OB_SIZE);
        return length <= room && length * class->item_bytes <= room - class->basic_bytes;
    }
    return class->item_bytes != 0 || (class->flags & HAS_INLINE_VALUES) != 0 ||
           room <= class->basic_bytes + class->basic_bytes / 4 + MAX_HEADER_BYTES;
}

static bool recognise(struct reader *reader, uint64_t block, uint64_t size, struct object *object)
{
    for (uint64_t header = 0; header <= MAX_HEADER_BYTES && header + OBJECT_BYTES <= size;
         header += LAYOUT_LINKS_BYTES) {
        if (!is_count(reader, peek_word(block + header))) {
            continue;
        }
        struct class *class = classes_find(reader, peek_word(block + header + OB_TYPE));
        *object = (struct object){block + header, header, size, class};
        if (class != NULL && class->header_bytes == header &&
            ((class->flags & HAS_GC) == 0 || are_links(object->address - LAYOUT_LINKS_BYTES)) &&
            fits(reader, object)) {
            return true;
        }
    }
    return false;
}

/* The items of a class or a code object are no references. Before 3.12, the dict of a number or of
 * bytes lies behind the items. */
static uint64_t size_with_items(const struct reader *reader, const struct object *object)
{
    const struct class *class = object->class;
    if (class->kind != KIND_TUPLE && (class->kind > KIND_BYTES || reader->build.minor >= 12)) {
        return class->basic_bytes;
    }
    uint64_t length = peek_word(object->address + OB_SIZE);
    length = min_u64(min_u64(length, -length), object->block_bytes);
    return align_up(class->basic_bytes + length * class->item_bytes, WORD);
}

/* The range counts from the object's address, and may exceed the block. */
static struct range find_references(const struct reader *reader, const struct object *object)
{
    const struct class *class = object->class;
    uint64_t room = object->block_bytes - object->header_bytes;
    enum class_kind kind = class->is_built_in ? class->kind : KIND_OTHER;
    switch (kind) {
    case KIND_NUMBER:
        return (struct range){0};
    case KIND_STR:
        return (struct range){STR_POINTERS, strings_header_bytes(reader, object->address, room)};
    case KIND_BYTES:
        /* Through ctypes, a program may keep its only pointer to a block there. */
        return (struct range){BYTES_DATA, BYTES_DATA + peek_word(object->address + OB_SIZE)};
    case KIND_TUPLE:
        return (struct range){reader->build.offsets->tuple_items,
                              reader->build.offsets->tuple_items +
                                  peek_word(object->address + OB_SIZE) * WORD};
    default:
        break;
    }
    if ((class->flags & HAS_INLINE_VALUES) != 0 && class->basic_bytes + WORD <= room &&
        class->basic_bytes % WORD == 0) {
        uint32_t values = peek_int(object->address + class->basic_bytes);
        uint64_t count = values >> VALUES_VALID_SHIFT != 0 ? values & 0xff : 0;
        return (struct range){OBJECT_BYTES, class->basic_bytes + WORD +
                                                min_u64(count, class->inline_values) * WORD};
    }
    if (class->item_bytes != 0 && !class->is_open) {
        return (struct range){OBJECT_BYTES, size_with_items(reader, object)};
    }
    bool has_more = class->item_bytes != 0 || room >= class->basic_bytes + ROUNDING_BYTES;
    return (struct range){OBJECT_BYTES, has_more ? room : class->basic_bytes};
}

static uint64_t words_at(const struct object *object, uint64_t start, uint64_t count)
{
    return layouts_words(object->header_bytes + start, object->header_bytes + start + count * WORD);
}

/* Returns a bit for each word within find_references() that is not a reference. */
static uint64_t find_exceptions(const struct reader *reader, const struct object *object)
{
    const struct class *class = object->class;
    uint64_t words = class->weak_offset != 0 ? words_at(object, class->weak_offset, 1) : 0;
    if (class->kind == KIND_DICT) {
        words |= words_at(object, OB_SIZE, (DICT_KEYS - OB_SIZE) / WORD);
    }
    if (class->kind == KIND_CODE && reader->build.minor == 14) {
        words |= words_at(object, CODE_UNIQUE_ID, 1);
    }
    if (class->kind == KIND_WEAKREF) {
        words |= words_at(object, WEAKREF_OBJECT, 1) | words_at(object, WEAKREF_LINKS, 2);
    }
    if (class->kind == KIND_SET && class->basic_bytes >= SET_SMALL_TABLE_END) {
        /* Every second word of that table is a hash. */
        bool is_used = peek_word(object->address + SET_TABLE) == object->address + SET_SMALL_TABLE;
        words |= words_at(object, SET_SMALL_TABLE, (SET_SMALL_TABLE_END - SET_SMALL_TABLE) / WORD) &
                 (is_used ? UINT64_C(0xaaaaaaaaaaaaaaaa) : UINT64_MAX);
    }
    if ((class->flags & HAS_INLINE_VALUES) != 0) {
        words |= words_at(object, class->basic_bytes, 1);
    }
    return words;
}

static uint32_t add_sized_type(struct reader *reader, uint32_t number, uint64_t length)
{
    struct heap_type model = reader->layouts->types.items[number];
    struct heap_type type = {.name = model.name, .traits = model.traits, .entries = length};
    for (size_t i = 0; i < model.members.count; i++) {
        READER_PUSH(reader, &type.members, model.members.items[i]);
    }
    reader->sized_types++;
    return classes_add_type(reader, type);
}

static uint32_t read_object(struct reader *reader, const struct object *object)
{
    struct class *class = object->class;
    uint64_t header = object->header_bytes;
    uint32_t type = classes_type(reader, class);
    struct range references = find_references(reader, object);
    struct layout layout = {.words =
                                layouts_words(header + references.start, header + references.end) &
                                ~find_exceptions(reader, object),
                            .end = header + references.end,
                            .header_bytes = class->header_bytes,
                            .is_counted = true,
                            .has_links = (class->flags & HAS_GC) != 0};
    if ((class->flags & HAS_MANAGED_DICT) != 0) {
        /* Since 3.12, the first word heads the weak references. */
        layout.words |= layouts_words(reader->build.minor == 11 ? 0 : WORD, UINT64_C(2) * WORD);
    }
    bool is_leaf = class->is_built_in && class->kind <= KIND_BYTES;
    uint64_t length = is_leaf ? 0 : parts_claim_all(reader, object->address, class);
    bool is_sized =
        length >= MIN_SIZED_LENGTH && length >> 48 == 0 && reader->sized_types < MAX_SIZED_TYPES;
    layout.type = is_sized ? add_sized_type(reader, type, length) : type;
    if (class->kind == KIND_MODULE) {
        READER_PUSH(reader, &reader->modules, object->address);
    }
    if (peek_int(object->address) >= MIN_IMMORTAL) {
        READER_PUSH(reader, &reader->layouts->held, object->address);
    }
    return layouts_intern(reader->layouts, layout);
}

void objects_read(struct reader *reader)
{
    const struct block_index *index = &reader->heap->index;
    struct index_cursor cursor = {0};
    struct block_ref block;
    for (uint64_t done = 1; index_next(index, &cursor, &block) && !reader->layouts->failed;
         done++) {
        uint32_t *slot = layouts_slot(reader->layouts, block);
        uint64_t size = index_size(index, block);
        struct object object;
        if (*slot == 0 && recognise(reader, block.address, size, &object)) {
            *slot = read_object(reader, &object);
        } else if (*slot == 0 && freelists_hold(reader, block.address, size)) {
            READER_PUSH(reader, &reader->freelisted, block.address);
        }
        if (done % PROGRESS_BLOCKS == 0) {
            progress_report(0, 5, done, index->blocks);
        }
    }
}

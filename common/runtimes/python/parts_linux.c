/* Finds the parts of an object. What lies beyond a container's length is left over from elements
 * that it no longer has, so those words do not count.
 */
#include "common/runtimes/python/reader.h"

enum {
    LIST_ITEMS = 24,
    BYTEARRAY_BYTES = 32,
    BYTEARRAY_START = 40,
    SET_USED = 24,
    SET_MASK = 32,
    SET_TABLE = 40,
    SET_ENTRY_BYTES = 16,
    /* Of Modules/_collectionsmodule.c: */
    DEQUE_LEFT = 24,
    DEQUE_RIGHT = 32,
    DEQUE_LEFT_INDEX = 40,
    DEQUE_RIGHT_INDEX = 48,
    DEQUE_ITEMS = 64,
    DEQUE_NEXT = WORD + DEQUE_ITEMS * WORD,
    /* Before an object with a managed dict: */
    MANAGED_DICT = 24,
    MANAGED_VALUES = 32
};

void parts_open(struct reader *reader)
{
    static const char *const names[PART_TYPES] = {[PART_DICT_TABLE] = "dict (table)",
                                                  [PART_DICT_VALUES] = "dict (values)",
                                                  [PART_LIST_ITEMS] = "list (items)",
                                                  [PART_SET_TABLE] = "set (table)",
                                                  [PART_DEQUE_BLOCK] = "collections.deque (items)",
                                                  [PART_BYTEARRAY_DATA] = "bytearray (data)"};
    for (size_t i = 0; i < PART_TYPES; i++) {
        unsigned traits = TRAIT_PART | (i == PART_BYTEARRAY_DATA ? TRAIT_DATA : TRAIT_ELEMENTS);
        reader->part_types[i] = classes_add_type(
            reader, (struct heap_type){.name = (char *)names[i], .traits = traits});
    }
}

void parts_claim(struct reader *reader, struct block_ref block, uint32_t type, uint64_t start,
                 uint64_t end)
{
    *layouts_slot(reader->layouts, block) = layouts_intern(
        reader->layouts,
        (struct layout){
            .words = layouts_words(start, end), .start = start, .end = end, .type = type});
}

void parts_claim_hashed(struct reader *reader, struct block_ref block, uint32_t type,
                        struct range words, uint8_t period)
{
    const uint64_t hashes =
        period == 2 ? UINT64_C(0xaaaaaaaaaaaaaaaa) : UINT64_C(0x4924924924924924);
    struct layout layout = {.words = layouts_words(words.start, words.end),
                            .start = words.start,
                            .end = words.end,
                            .type = type,
                            .period = period};
    layout.words &= ~(hashes << words.start / WORD % 64);
    *layouts_slot(reader->layouts, block) = layouts_intern(reader->layouts, layout);
}

static void claim_set(struct reader *reader, uint64_t object)
{
    struct block_index *index = &reader->heap->index;
    uint64_t table = peek_word(object + SET_TABLE);
    uint64_t last = peek_word(object + SET_MASK);
    struct block_ref block;
    if (index_find(index, table, &block) && block.address == table &&
        last < index_size(index, block) / SET_ENTRY_BYTES) {
        parts_claim_hashed(reader, block, reader->part_types[PART_SET_TABLE],
                           (struct range){0, last * SET_ENTRY_BYTES + WORD}, 2);
    }
}

static bool claim_at(struct reader *reader, uint64_t address, enum part_type part, uint64_t start,
                     uint64_t end)
{
    struct block_index *index = &reader->heap->index;
    struct block_ref block;
    if (!index_find(index, address, &block) || block.address != address ||
        end > index_size(index, block)) {
        return false;
    }
    parts_claim(reader, block, reader->part_types[part], start, end);
    return true;
}

static void claim_deque(struct reader *reader, uint64_t object)
{
    uint64_t block = peek_word(object + DEQUE_LEFT);
    uint64_t first = min_u64(peek_word(object + DEQUE_LEFT_INDEX), DEQUE_ITEMS);
    uint64_t last = min_u64(peek_word(object + DEQUE_RIGHT_INDEX) + 1, DEQUE_ITEMS);
    uint64_t max_blocks =
        min_u64(peek_word(object + OB_SIZE) / DEQUE_ITEMS + 2, reader->layouts->blocks);
    for (uint64_t i = 0; i < max_blocks; i++, first = 0) {
        bool is_last = block == peek_word(object + DEQUE_RIGHT);
        if (!claim_at(reader, block, PART_DEQUE_BLOCK, WORD + first * WORD,
                      is_last ? WORD + last * WORD : DEQUE_NEXT + WORD) ||
            is_last) {
            return;
        }
        block = peek_word(block + DEQUE_NEXT);
    }
}

static void claim_attributes(struct reader *reader, uint64_t object, struct class *class)
{
    uint64_t dict = class->dict_offset != 0 ? peek_word(object + class->dict_offset) : 0;
    uint64_t values = 0;
    if ((class->flags & HAS_MANAGED_DICT) != 0 && (class->flags & HAS_GC) != 0) {
        dict = peek_word(object - MANAGED_DICT);
        if (reader->build.minor == 11) {
            values = peek_word(object - MANAGED_VALUES);
        } else if (dict % 2 != 0) {
            /* 3.12 has either in one word. */
            values = dict + 1;
            dict = 0;
        }
    }
    if (values != 0) {
        dicts_claim_values(reader, values, class->shared_keys, class);
    }
    if (dict != 0 && class->kind != KIND_MODULE) {
        dicts_claim(reader, dict, class);
    }
}

static bool has_member(const struct class *class, uint64_t offset)
{
    return offset + WORD <= class->basic_bytes;
}

uint64_t parts_claim_all(struct reader *reader, uint64_t object, struct class *class)
{
    claim_attributes(reader, object, class);
    uint64_t length = has_member(class, OB_SIZE) ? peek_word(object + OB_SIZE) : 0;
    if (class->kind == KIND_LIST && has_member(class, LIST_ITEMS)) {
        claim_at(reader, peek_word(object + LIST_ITEMS), PART_LIST_ITEMS, 0, length * WORD);
    } else if (class->kind == KIND_DICT && has_member(class, DICT_VALUES)) {
        dicts_claim(reader, object, NULL);
    } else if (class->kind == KIND_SET && has_member(class, SET_TABLE)) {
        claim_set(reader, object);
        return peek_word(object + SET_USED);
    } else if (class->kind == KIND_DEQUE && has_member(class, DEQUE_RIGHT_INDEX)) {
        claim_deque(reader, object);
    } else if (class->kind == KIND_BYTEARRAY && has_member(class, BYTEARRAY_START)) {
        uint64_t bytes = peek_word(object + BYTEARRAY_BYTES);
        claim_at(reader, bytes, PART_BYTEARRAY_DATA, 0,
                 peek_word(object + BYTEARRAY_START) - bytes + length);
        return 0;
    } else if (class->kind != KIND_TUPLE) {
        return 0;
    }
    return length;
}

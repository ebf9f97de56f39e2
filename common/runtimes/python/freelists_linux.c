/* Python keeps some objects that it has freed, for the next of their kind. They still have their
 * old pointers, which would hide leaks. So they count as free, like an allocator's cached blocks.
 *
 * The lists' heads move from version to version, so a freed object is known by its own words. One
 * that a thread points to may be in the midst of being freed or reused, and stays as it is.
 */
#include "common/runtimes/python/reader.h"

enum {
    MAX_TUPLE_ITEMS = 20,
    /* The keys of a dict with eight slots: */
    KEYS_SLOTS = 8,
    KEYS_MAX_ENTRIES = 5,
    KEYS_BYTES = 128,
    KEYS_SHAPE = 0x010303,
    KEYS_USABLE = 16,
    OLD_KEYS_BYTES = 160,
    OLD_KEYS_USABLE = 24
};

/* Since 3.14, the link of the list takes the count's place. */
static bool has_no_count(struct reader *reader, uint64_t address)
{
    struct block_ref next;
    uint64_t word = peek_word(address);
    return word == 0 ||
           (reader->build.minor >= 14 && index_find(&reader->heap->index, word, &next));
}

static bool is_spare_keys(struct reader *reader, uint64_t block, uint64_t size)
{
    bool is_old = reader->build.minor < 11;
    uint64_t min_bytes = is_old ? OLD_KEYS_BYTES : KEYS_BYTES - WORD;
    if (size < min_bytes || size > min_bytes + WORD) {
        return false;
    }
    uint64_t usable = block + (is_old ? OLD_KEYS_USABLE : KEYS_USABLE);
    bool has_shape = is_old ? peek_word(block + WORD) == KEYS_SLOTS &&
                                  range_holds(reader->build.module->range, peek_word(usable - WORD))
                            : (peek_int(block + WORD) & 0xffffff) == KEYS_SHAPE;
    return has_shape && peek_word(usable) <= KEYS_MAX_ENTRIES &&
           peek_word(usable + WORD) <= KEYS_MAX_ENTRIES && has_no_count(reader, block);
}

bool freelists_hold(struct reader *reader, uint64_t block, uint64_t size)
{
    uint64_t object = block + LAYOUT_LINKS_BYTES;
    if (is_spare_keys(reader, block, size)) {
        return true;
    }
    if (size < LAYOUT_LINKS_BYTES + OB_SIZE + WORD || peek_word(block) != 0 ||
        peek_word(block + WORD) >= WORD || !has_no_count(reader, object)) {
        return false;
    }
    switch (id_map_get(&reader->kinds, peek_word(object + OB_TYPE))) {
    case KIND_TUPLE:
        return peek_word(object + OB_SIZE) <= MAX_TUPLE_ITEMS;
    case KIND_LIST:
    case KIND_DICT:
        return true;
    case KIND_FRAME:
        return reader->build.minor < 11;
    default:
        return false;
    }
}

/* Sets the lowest bit of each freed object that these words point into. */
static void keep_targets(struct reader *reader, struct range rest)
{
    struct heap *heap = reader->heap;
    for (struct range stretch; heap_next_stretch(heap, &rest, &stretch);) {
        for (uint64_t at = stretch.start; at < stretch.end; at += WORD) {
            struct block_ref block;
            size_t rank = index_find(&heap->index, peek_word(at), &block)
                              ? ARRAY_RANK(&reader->freelisted, block.address)
                              : 0;
            if (rank > 0 && reader->freelisted.items[rank - 1] == block.address) {
                reader->freelisted.items[rank - 1] |= 1;
            }
        }
    }
}

/* The heaps were listed one after the other, and so were their cells. */
static struct listed_heap *heap_of(struct reader *reader, struct block_ref block)
{
    struct coverage *coverage = &reader->heap->coverage;
    size_t number = 0;
    while (number + 1 < coverage->listed_count &&
           block.region->first_cell >= coverage->listed[number].cells_end) {
        number++;
    }
    return &coverage->listed[number];
}

void freelists_withdraw(struct reader *reader)
{
    struct heap *heap = reader->heap;
    for (size_t i = 0; i < heap->roots.count; i++) {
        if (heap->roots.items[i].kind == ROOT_FRAME ||
            heap->roots.items[i].kind == ROOT_REGISTERS) {
            keep_targets(reader, heap->roots.items[i].range);
        }
    }
    struct heap_visitor visitor = index_visitor(&heap->index);
    for (size_t i = 0; i < reader->freelisted.count; i++) {
        uint64_t address = reader->freelisted.items[i];
        struct block_ref block;
        if (address % 2 != 0 || !index_find(&heap->index, address, &block) ||
            *layouts_slot(reader->layouts, block) != 0) {
            continue;
        }
        uint64_t size = index_size(&heap->index, block);
        heap_of(reader, block)->blocks--;
        heap_of(reader, block)->bytes -= size;
        heap->totals.cached_bytes += heap->totals.cached_bytes != FIGURE_UNKNOWN ? size : 0;
        visitor.withdraw(visitor.context, address);
    }
}

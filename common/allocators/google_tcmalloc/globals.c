/* Finds the globals of static_vars.cc: the transfer caches, which repeat the size classes, and the
 * root of the page map.
 */
#include "common/allocators/google_tcmalloc/walk.h"

enum {
    MIN_CLASSES = 16,
    MAX_SPAN_PAGES = UINT8_MAX,
    MAX_OBJECTS = GOOGLE_PAGE_BYTES / WORD
};

/* The classes come in rows, such as one for cold objects, and each row has unused ones. */
static bool read_class(struct google_heap *heap, unsigned number)
{
    uint64_t cache = google_transfer(heap, number);
    if (!probe_can_read(heap->image, cache, TRANSFER_BYTES) ||
        peek_word(cache + TRANSFER_OWNER) != heap->transfer) {
        return false;
    }
    struct size_class class = {.size = peek_word(cache + CENTRAL_OBJECT_BYTES),
                               .pages = peek_word(cache + CENTRAL_PAGES),
                               .objects = peek_word(cache + CENTRAL_OBJECTS)};
    if (class.size == 0 || number == 0) {
        heap->class[number] = (struct size_class){0};
        return class.size == 0;
    }
    heap->class[number] = class;
    return peek_word(cache + CENTRAL_CLASS) == number && class.size % WORD == 0 &&
           class.pages <= MAX_SPAN_PAGES && class.objects > 0 && class.objects <= MAX_OBJECTS &&
           class.objects == class.pages * GOOGLE_PAGE_BYTES / class.size;
}

/* Each cache points to their manager, which is nothing but the array of them. */
static bool is_first_owner(void *context, uint64_t address)
{
    struct google_heap *heap = context;
    heap->transfer = address - TRANSFER_OWNER;
    if (peek_word(address) != heap->transfer) {
        return false;
    }
    heap->classes = 0;
    while (heap->classes < MAX_CLASSES && read_class(heap, heap->classes)) {
        heap->classes++;
    }
    return heap->classes >= MIN_CLASSES && heap->class[1].size != 0;
}

bool google_find_classes(struct google_heap *heap)
{
    return probe_globals(heap->image, heap->module, is_first_owner, heap) != 0;
}

/* Notes a global that points into the metadata. It never ends the search of probe_globals(). */
static bool add_pointer(void *context, uint64_t address)
{
    struct google_heap *heap = context;
    if (google_is_metadata(heap, align_down(peek_word(address), WORD), WORD)) {
        WALK_PUSH(heap, pointers, address);
    }
    return false;
}

/* The root is followed by the bytes of its leaves, which are counted before a leaf is entered. */
static bool is_root(const struct google_heap *heap, uint64_t root)
{
    if (!range_holds(heap->module->range, root) ||
        !probe_can_read(heap->image, root, ROOT_BYTES + WORD)) {
        return false;
    }
    uint64_t leaves =
        ARRAY_RANK(&heap->pointers, root + ROOT_BYTES - 1) - ARRAY_RANK(&heap->pointers, root - 1);
    uint64_t bytes = peek_word(root + ROOT_BYTES);
    return bytes % LEAF_BYTES == 0 && bytes / LEAF_BYTES - leaves <= google_slack(heap);
}

/* If the global is an entry of the root, a span of its leaf tells which. A leaf also has entries
 * that are out of date. */
static bool find_root_of(struct google_heap *heap, uint64_t entry)
{
    uint64_t leaf = peek_word(entry);
    if (!google_is_metadata(heap, leaf, LEAF_BYTES)) {
        return false;
    }
    for (uint64_t i = 0; i < LEAF_PAGES; i++) {
        uint64_t span = peek_word(leaf + LEAF_SPANS + i * WORD);
        if (span == 0) {
            continue;
        }
        if (!google_is_metadata(heap, span, SPAN_BYTES)) {
            return false;
        }
        uint64_t page = peek_word(span + SPAN_FIRST_PAGE);
        uint64_t offset = page / LEAF_PAGES * WORD;
        heap->root = entry - offset;
        if (page % LEAF_PAGES == i && offset < ROOT_BYTES && is_root(heap, heap->root)) {
            return true;
        }
    }
    return false;
}

bool google_find_root(struct google_heap *heap, struct error *err)
{
    probe_globals(heap->image, heap->module, add_pointer, heap);
    ARRAY_SORT(&heap->pointers, array_compare_keys);
    for (size_t i = 0; i < heap->pointers.count; i++) {
        if (find_root_of(heap, heap->pointers.items[i])) {
            return true;
        }
    }
    return error_set(err, ERROR_UNSUPPORTED, "its page map has an unknown layout");
}

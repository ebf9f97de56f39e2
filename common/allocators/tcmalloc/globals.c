/* Finds the globals of static_vars.cc: the central lists, the size map and the page heap. */
#include <inttypes.h>

#include "common/allocators/tcmalloc/walk.h"

enum {
    /* SizeMap, in common.h, has three arrays in a row: batches, sizes and pages. */
    INT_BYTES = sizeof(uint32_t),
    INT_ARRAY_BYTES = MAX_CLASSES * INT_BYTES,
    MIN_PAGE_SHIFT = 12,
    MAX_OBJECTS = UINT16_MAX,
    LISTED_SHIFT = 20 /* the page heap has two lists for each length up to 1 MiB */
};

bool tcmalloc_agree(const char *what, uint64_t counted, uint64_t found, uint64_t slack,
                    struct error *err)
{
    return max_u64(found, counted) - min_u64(found, counted) <= slack ||
           error_set(err, ERROR_UNSUPPORTED,
                     "it counts %" PRIu64 " %s, and the walk found %" PRIu64, counted, what, found);
}

static bool is_empty_list(uint64_t head)
{
    return peek_word(head + SPAN_NEXT) == head && peek_word(head + SPAN_PREVIOUS) == head;
}

/* Class 0 is never used, so its lists are empty. */
static bool is_first_link(void *context, uint64_t address)
{
    const struct tcmalloc *heap = context;
    uint64_t central = address - SPAN_NEXT - CENTRAL_EMPTY;
    if (peek_word(address) != central + CENTRAL_EMPTY ||
        !probe_can_read(heap->image, central, (uint64_t)MAX_CLASSES * CENTRAL_BYTES)) {
        return false;
    }
    for (uint64_t class = 0; class < 4; class ++) {
        if (peek_word(central + class * CENTRAL_BYTES + CENTRAL_CLASS) != class) {
            return false;
        }
    }
    return is_empty_list(central + CENTRAL_EMPTY) && is_empty_list(central + CENTRAL_NONEMPTY);
}

bool tcmalloc_find_central(struct tcmalloc *heap)
{
    uint64_t link = probe_globals(heap->image, heap->module, is_first_link, heap);
    heap->central = link - SPAN_NEXT - CENTRAL_EMPTY;
    return link != 0;
}

/* A span of the largest class has one object, which tells the size of a page. */
static bool finish_classes(struct tcmalloc *heap)
{
    uint64_t pages = heap->class[heap->classes - 1].pages;
    if ((pages & (pages - 1)) != 0 || pages > MAX_SMALL_BYTES >> MIN_PAGE_SHIFT) {
        return false;
    }
    heap->page_shift = (unsigned)__builtin_ctzll(MAX_SMALL_BYTES / pages);
    for (unsigned i = 1; i < heap->classes; i++) {
        struct size_class *class = &heap->class[i];
        class->objects = (class->pages << heap->page_shift) / class->size;
        if (class->objects == 0 || class->objects > MAX_OBJECTS ||
            peek_word(tcmalloc_central(heap, i) + CENTRAL_CLASS) != i) {
            return false;
        }
    }
    return true;
}

/* The word with the sizes of classes 1 and 2. */
static bool is_size_map(void *context, uint64_t address)
{
    struct tcmalloc *heap = context;
    uint64_t sizes = address - INT_BYTES;
    uint64_t pages = align_up(sizes + INT_ARRAY_BYTES, WORD);
    if (peek_word(address) != (UINT64_C(16) << 32 | 8) ||
        !probe_can_read(heap->image, sizes - INT_ARRAY_BYTES, 5 * (uint64_t)INT_ARRAY_BYTES)) {
        return false;
    }
    for (uint64_t i = 1; i < MAX_CLASSES; i++) {
        struct size_class class = {.size = peek_int(sizes + i * INT_BYTES),
                                   .pages = peek_word(pages + i * WORD),
                                   .batch = peek_int(sizes - INT_ARRAY_BYTES + i * INT_BYTES)};
        if (class.size <= heap->class[i - 1].size || class.size % WORD != 0 || class.pages == 0 ||
            class.pages > MAX_OBJECTS || class.batch == 0) {
            return false;
        }
        heap->class[i] = class;
        if (class.size == MAX_SMALL_BYTES) {
            heap->classes = (unsigned)i + 1;
            return finish_classes(heap);
        }
    }
    return false;
}

static uint64_t lists_bytes(const struct tcmalloc *heap)
{
    return (2 * (uint64_t)SPAN_BYTES) << (LISTED_SHIFT - heap->page_shift);
}

/* The head of a list is a span with nothing but links. */
static bool is_first_list(void *context, uint64_t address)
{
    const struct tcmalloc *heap = context;
    uint64_t first = address - SPAN_NEXT;
    if (peek_word(address) % WORD != 0 ||
        !probe_can_read(heap->image, first, lists_bytes(heap) + (uint64_t)SPAN_PLACES * WORD)) {
        return false;
    }
    for (uint64_t head = first; head < first + lists_bytes(heap); head += SPAN_BYTES) {
        if (peek_word(head + SPAN_START) != 0 || peek_word(head + SPAN_LENGTH) != 0 ||
            peek_word(head + SPAN_OBJECTS) != 0 || peek_word(head + SPAN_PREVIOUS) == 0 ||
            !probe_can_read(heap->image, peek_word(head + SPAN_NEXT), SPAN_BYTES)) {
            return false;
        }
    }
    return true;
}

bool tcmalloc_find_tables(struct tcmalloc *heap, struct error *err)
{
    if (probe_globals(heap->image, heap->module, is_size_map, heap) == 0) {
        return error_set(err, ERROR_UNSUPPORTED, "its table of size classes has an unknown layout");
    }
    uint64_t link = probe_globals(heap->image, heap->module, is_first_list, heap);
    if (link == 0) {
        return error_set(err, ERROR_UNSUPPORTED, "its page heap has an unknown layout");
    }
    heap->lists = link - SPAN_NEXT;
    heap->stats = heap->lists + lists_bytes(heap);
    WALK_PUSH(heap, tables, (struct range){heap->central, tcmalloc_central(heap, MAX_CLASSES)});
    return true;
}

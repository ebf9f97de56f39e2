#include "cli/graph/fit.h"

#include "cli/types/containers.h"

enum {
    ALIGNMENT = 16,
    /* glibc leaves a block this much larger if the rest would be too small to use. */
    UNSPLIT_BYTES = 16,
    GLIBC_MIN_BYTES = 24,
    GLIBC_MAPPED_BYTES = 128 * 1024,
    PAGE_BYTES = 4096,
    /* This many pointers that all fall into place prove an array, whatever else the type is used
     * for.
     */
    PROVING_POINTERS = 8
};

/* The largest block that an allocator would give for `wanted` bytes. glibc's sizes are 8 more than
 * a multiple of 16, unless it maps them; the others have four size classes for each doubling. */
static uint64_t max_block_bytes(uint64_t wanted, uint64_t size)
{
    if (size % ALIGNMENT != 0) {
        return max_u64(align_up(wanted + HEAP_WORD_BYTES, ALIGNMENT) - HEAP_WORD_BYTES,
                       GLIBC_MIN_BYTES);
    }
    return max_u64(align_up(wanted, ALIGNMENT), wanted + wanted / 4) +
           (wanted >= GLIBC_MAPPED_BYTES ? PAGE_BYTES : 0);
}

bool fit_exactly(uint64_t wanted, uint64_t size)
{
    return wanted <= size && size <= max_block_bytes(wanted, size);
}

static bool fits(uint64_t wanted, uint64_t size)
{
    return wanted <= size && size <= max_block_bytes(wanted, size) + UNSPLIT_BYTES;
}

static bool is_bytes(const struct form *form)
{
    return form->type->kind == TYPE_SCALAR;
}

/* An embedded list head points to another, and only the struct around that one says what it is. */
static struct form fit_embedder(struct debug_info *info, const struct type *link, uint64_t inside,
                                uint64_t size)
{
    uint64_t min_bytes = size - min_u64(size, max_u64(size / 4, GLIBC_MIN_BYTES));
    while (min_bytes < size && !fit_exactly(min_bytes, size)) {
        min_bytes++;
    }
    struct type *outer = NULL;
    unsigned count = debug_info_find_embedders(info, link, inside, min_bytes, size, &outer);
    if (count == 0 && min_bytes > UNSPLIT_BYTES) {
        count =
            debug_info_find_embedders(info, link, inside, min_bytes - UNSPLIT_BYTES, size, &outer);
    }
    if (count != 1) {
        return (struct form){.is_disputed = count > 1};
    }
    containers_load(info, outer);
    return (struct form){.type = outer, .is_named = true};
}

struct form fit_type(struct debug_info *info, struct type *type, uint32_t shift, uint64_t size)
{
    struct form form = {.type = type, .shift = shift};
    containers_load(info, type);
    if (type->size == 0 || shift > size || type->size > size - shift) {
        return (struct form){0};
    }
    size -= shift;
    if (type->shape != NULL) {
        bool is_larger = type->larger != NULL && type->larger->size <= size;
        form.type = is_larger ? type->larger : type;
        containers_load(info, form.type);
        /* A hash node may end in its hash. */
        form.is_named =
            fits(form.type->size, size) || fits(form.type->size + HEAP_WORD_BYTES, size);
        return form.is_named ? form : (struct form){0};
    }
    if (type->kind == TYPE_SCALAR || type->kind == TYPE_POINTER) {
        return (struct form){.type = type, .shift = shift, .is_array = true, .is_named = true};
    }
    form.is_named = type->is_open || fit_exactly(type->size, size) ||
                    (fits(type->size, size) && size < 2 * type->size);
    form.is_doubtful = !form.is_named && size >= 2 * type->size;
    return form;
}

static struct form fit_elements(struct debug_info *info, const struct type *pointer,
                                uint64_t inside, uint64_t size)
{
    struct type *element = pointer->target->target;
    bool is_from_end = pointer->hold == HOLD_FROM_END;
    if (element->size > size || (inside != 0) != is_from_end) {
        return (struct form){0};
    }
    containers_load(info, element);
    return (struct form){.type = element,
                         .shift = (uint32_t)(inside % element->size),
                         .is_array = true,
                         .is_named = true,
                         .is_unordered = is_from_end,
                         .is_sure = type_owns(pointer)};
}

struct form fit_pointer(struct debug_info *info, const struct type *pointer, uint64_t inside,
                        const struct shape *shape)
{
    struct type *type = pointer->target;
    if (type != NULL && type->kind == TYPE_ARRAY) {
        return fit_elements(info, pointer, inside, shape->size);
    }
    /* A "struct node **" that leads back points at a member. */
    if (type == NULL || (pointer->hold == HOLD_BACK && type->kind == TYPE_POINTER)) {
        return (struct form){0};
    }
    containers_load(info, type);
    struct form form = inside == 0 ? fit_type(info, type, 0, shape->size) : (struct form){0};
    if (type->is_linked && (!form.is_named || type->is_only_links)) {
        struct form outer = fit_embedder(info, type, inside, shape->size);
        if (outer.type != NULL) {
            return outer;
        }
        form.is_named = form.is_named && !outer.is_disputed;
    }
    form.is_sure = form.is_named && type_owns(pointer);
    return form;
}

const struct type *fit_choose(const struct graph *graph, const struct type *choices,
                              struct edge edge)
{
    const struct shape *shape = graph_shape(graph, edge.target);
    const uint32_t *first = &graph->first_edge.items[edge.target];
    const struct type *chosen = NULL;
    struct form best = {0};
    for (size_t i = 0; i < choices->members.count; i++) {
        const struct type *pointer = choices->members.items[i].type;
        if (pointer->target == NULL && pointer->hold != HOLD_BORROWS) {
            return NULL;
        }
        struct form form = fit_pointer(graph->debug_info, pointer, edge.inside, shape);
        bool is_likely = form.is_named && (is_bytes(&form) ? shape->is_text || first[0] == first[1]
                                                           : !shape->is_text);
        if (!is_likely) {
            continue;
        }
        if (chosen != NULL && form.type != best.type) {
            return NULL;
        }
        chosen = chosen != NULL ? chosen : pointer;
        best = form;
    }
    return chosen;
}

static bool contains(struct debug_info *info, const struct form *outer, const struct form *inner)
{
    return form_covers(outer, inner->shift) &&
           members_contain(info, outer->type, form_offset(outer, inner->shift), inner->type);
}

struct form fit_merge(struct debug_info *info, struct form old, struct form fresh)
{
    if (old.type == NULL || fresh.type == NULL) {
        return old.type != NULL ? old : fresh;
    }
    if (old.type == fresh.type && old.shift == fresh.shift) {
        return fresh.is_sure && (!old.is_sure || fresh.is_array) ? fresh : old;
    }
    /* Any block may be seen as bytes. */
    if (is_bytes(&fresh) != is_bytes(&old)) {
        bool keeps_old = is_bytes(&old) ? old.is_sure : !fresh.is_sure || old.is_sure;
        return keeps_old ? old : fresh;
    }
    if (contains(info, &old, &fresh) && !(fresh.is_sure && fresh.is_array && !old.is_sure)) {
        return old;
    }
    if (contains(info, &fresh, &old) && !(old.is_sure && old.is_array)) {
        return fresh;
    }
    if (old.is_sure || fresh.is_sure) {
        return old.is_sure ? old : fresh;
    }
    if (!fresh.is_named || old.is_disputed) {
        return old;
    }
    if (!old.is_named) {
        return fresh;
    }
    /* One of the two pointers is stale, or the program casts. */
    old.is_named = false;
    old.is_disputed = true;
    return old;
}

struct form fit_settle(const struct graph *graph, uint32_t block)
{
    struct debug_info *info = graph->debug_info;
    struct span span = span_of_block(graph, block);
    struct form form = span.form;
    struct type *type = form.type;
    uint64_t size = graph_shape(graph, block)->size - form.shift;
    form.is_doubtful = false;
    span.form.is_array = true;
    uint32_t first = span_seek(graph, &span, form.shift + type->size);
    uint32_t in_place = 0;
    for (uint32_t edge = first; edge < span.end; edge++) {
        in_place += form_pointer(info, &span.form, span_edge(graph, &span, edge).offset) != NULL;
    }
    uint32_t strays = span.end - first - in_place;
    bool is_proven = in_place >= PROVING_POINTERS && strays <= in_place / PROVING_POINTERS;
    bool is_possible = strays == 0 && fits(size - size % type->size, size) &&
                       (in_place > 0 || !members_have_pointers(info, type));
    /* The room that a ring buffer has not used yet has any words in it. */
    is_proven |= graph->types.items[graph_shape(graph, block)->type].name[0] != '\0' &&
                 size >= PROVING_POINTERS * type->size &&
                 fit_exactly(size - size % type->size, size) && in_place > strays;
    /* A struct that others start with is most likely the header of one of them. */
    struct type *outer = NULL;
    form.is_array =
        is_proven || (is_possible &&
                      debug_info_find_embedders(info, type, 0, type->size + 1, size, &outer) == 0);
    form.is_named = (form.is_array || fits(type->size, size)) && form.shift == 0;
    return form;
}

#include "cli/graph/ranks.h"

#include <limits.h>

#include "cli/graph/fit.h"

enum {
    SMALL_BYTES = 64,
    /* A tag in the low bits of a link is below this. */
    TAGS = 4,
    MIN_SLABS = 4
};

bool ranks_is_pool(const struct ranking *ranking, uint32_t block)
{
    return (ranking->flags[block] & FLAG_INTERIORS) == FLAG_INTERIORS &&
           graph_shape(ranking->graph, block)->size >= POOL_BYTES;
}

static void read_declared(const struct graph *graph, const struct source *source, struct link *link)
{
    const struct form *from = &source->span.form;
    const struct type *type = link->pointer->target;
    if (type == NULL || from->is_array || from->type->kind == TYPE_POINTER) {
        return;
    }
    const struct form *to = graph_form(graph, link->edge.target);
    link->is_kin = type == from->type || type->larger == from->type ||
                   (type->is_linked && to->type == from->type);
    link->is_free =
        link->is_kin && link->pointer->hold != HOLD_BACK && link->pointer->hold != HOLD_BORROWS &&
        (to->is_named || graph_shape(graph, link->edge.target)->size < POOL_BYTES) && !to->is_array;
}

/* glibc gives a block 16 bytes more if the rest would be too small to use. Among small blocks, that
 * is more likely another struct. */
static bool are_alike(const struct shape *from, const struct shape *to)
{
    uint64_t less = min_u64(from->size, to->size);
    return from->name == to->name || (from->type == 0 && to->type == 0 && less > SMALL_BYTES &&
                                      less % 16 == 8 && max_u64(from->size, to->size) == less + 16);
}

void ranks_read_link(const struct graph *graph, const struct source *source, uint32_t edge,
                     struct link *link)
{
    *link = (struct link){.edge = span_edge(graph, &source->span, edge)};
    link->pointer = form_pointer(graph->debug_info, &source->span.form, link->edge.offset);
    if (link->pointer != NULL) {
        read_declared(graph, source, link);
    } else if (source->block != NO_NODE && source->span.form.type == NULL) {
        const struct shape *from = graph_shape(graph, source->block);
        const struct shape *to = graph_shape(graph, link->edge.target);
        /* A tree may keep a colour in the low bits of its links. In a small block, they more likely
         * lead past a string's header. */
        bool is_aligned =
            link->edge.inside % HEAP_WORD_BYTES < (from->size > SMALL_BYTES ? TAGS : 1);
        uint64_t word = link->edge.offset / HEAP_WORD_BYTES;
        link->is_kin =
            source->link_words != 0 && word < CHAR_BIT && (source->link_words >> word & 1) != 0
                ? link->edge.inside == 0
                : are_alike(from, to) && !from->is_text && !to->is_text && is_aligned;
        link->is_free = link->is_kin && from->size < POOL_BYTES;
    }
    /* A variable that is a node itself heads its list. */
    link->is_free = link->is_free && source->block != NO_NODE;
}

/* Whether the source is nothing but pointers to the starts of large blocks of one size. */
static bool lists_slabs(const struct graph *graph, const struct span *span)
{
    if (span->end - span->first < MIN_SLABS || span->form.type != NULL) {
        return false;
    }
    uint64_t size = graph_shape(graph, span_target(graph, span, span->first))->size;
    for (uint32_t i = span->first; i < span->end; i++) {
        struct edge edge = span_edge(graph, span, i);
        if (size < POOL_BYTES || edge.inside != 0 ||
            graph_shape(graph, edge.target)->size != size ||
            edge.offset != (uint64_t)(i - span->first) * HEAP_WORD_BYTES) {
            return false;
        }
    }
    return true;
}

void ranks_note_links(struct ranking *ranking, const struct source *source)
{
    const struct graph *graph = ranking->graph;
    uint32_t end = source->block != NO_NODE ? (uint32_t)graph->offsets.count : source->span.end;
    bool owns_all = lists_slabs(graph, &source->span);
    for (uint32_t i = source->span.first; i < source->span.end; i++) {
        if (end - i > EDGE_LEAD) {
            uint32_t ahead = span_target(graph, &source->span, i + EDGE_LEAD);
            __builtin_prefetch(&ranking->flags[ahead]);
            graph_prefetch_shape(graph, ahead);
        }
        struct link link;
        ranks_read_link(graph, source, i, &link);
        uint8_t *flags = &ranking->flags[link.edge.target];
        bool is_far = link.edge.inside > HEADER_BYTES;
        if (is_far && (*flags & FLAG_INTERIORS) != FLAG_INTERIORS) {
            *flags += FLAG_ONE_INTERIOR;
        }
        if (link.edge.target == source->block) {
            continue;
        }
        *flags |= link.edge.inside == 0 ? FLAG_START : 0;
        *flags |= owns_all || (link.pointer != NULL && type_owns(link.pointer)) ? FLAG_OWNED : 0;
        if (link.is_free) {
            *flags = (uint8_t)(*flags + ((*flags & FLAG_LINKS) < 2));
            ranking->flags[source->block] |= FLAG_GOES_ON;
        }
    }
}

static enum rank rank_declared(const struct ranking *ranking, const struct link *link)
{
    const struct type *pointer = link->pointer;
    const struct form *form = graph_form(ranking->graph, link->edge.target);
    uint8_t flags = ranking->flags[link->edge.target];
    if (link->is_free) {
        return RANK_LINK;
    }
    if (type_owns(pointer)) {
        return RANK_DECLARED;
    }
    if (pointer->hold == HOLD_BORROWS ||
        ((flags & FLAG_OWNED) != 0 && pointer->kind != TYPE_UNION)) {
        return RANK_BORROWED;
    }
    bool is_to_link = pointer->target != NULL && pointer->target->is_linked && form->is_named &&
                      !form->is_array && !form->is_pooled;
    if (link->edge.inside > HEADER_BYTES && !is_to_link) {
        return RANK_DECLARED_INSIDE;
    }
    if (pointer->hold == HOLD_BACK || (form->is_pooled && form->type == pointer->target) ||
        (link->edge.inside > 0 && !is_to_link && (flags & FLAG_START) != 0)) {
        return RANK_DECLARED_TO_INMOST;
    }
    return link->is_kin ? RANK_DECLARED : RANK_DECLARED + (flags & FLAG_LINKS);
}

static enum rank rank_unknown(const struct ranking *ranking, const struct source *source,
                              const struct link *link, bool in_header)
{
    const struct form *form = &source->span.form;
    uint8_t flags = ranking->flags[link->edge.target];
    if (form->is_named || form_covers(form, link->edge.offset) ||
        (source->block != NO_NODE && graph_shape(ranking->graph, source->block)->is_text &&
         link->edge.offset < HEADER_BYTES)) {
        return RANK_CONTRADICTED;
    }
    if (link->is_free || in_header) {
        return link->is_free ? RANK_LINK : RANK_UNKNOWN;
    }
    if (link->edge.inside > 0 && (flags & FLAG_START) != 0 &&
        ((flags & FLAG_OWNED) != 0 || !ranks_is_pool(ranking, link->edge.target))) {
        return RANK_STRAY;
    }
    return RANK_UNKNOWN + (flags & FLAG_LINKS);
}

/* The allocator's rounding may be all that there is of a flexible array. */
static bool is_in_slack(const struct graph *graph, const struct source *source, uint64_t offset)
{
    const struct form *form = &source->span.form;
    return form->type != NULL && form->type->is_open && !form->is_array &&
           source->block != NO_NODE && offset - form->shift >= form->type->size &&
           fit_exactly(form->shift + form->type->size, graph_shape(graph, source->block)->size);
}

/* A reference points just behind an object's header. A hash, a number or a view's pointer into
 * another object's buffer points anywhere. */
enum rank ranks_judge_reference(const struct graph *graph, unsigned traits, struct edge edge)
{
    unsigned to = graph_shape(graph, edge.target)->traits;
    if ((traits & TRAIT_DATA) != 0) {
        return RANK_CONTRADICTED;
    }
    if ((traits & TRAIT_STALE) != 0) {
        return RANK_BORROWED;
    }
    if (to == 0) {
        if ((traits & TRAIT_ELEMENTS) != 0) {
            return RANK_STRAY;
        }
        return edge.inside == 0 ? RANK_REFERENCE : RANK_UNKNOWN;
    }
    bool is_exact = (to & TRAIT_PART) != 0
                        ? edge.inside <= SMALL_BYTES
                        : edge.inside <= HEADER_BYTES && edge.inside % (2 * HEAP_WORD_BYTES) == 0;
    return is_exact ? RANK_REFERENCE : RANK_BORROWED;
}

enum rank ranks_judge(const struct ranking *ranking, enum anchor_kind kind,
                      const struct source *source, const struct link *link, bool in_header)
{
    if (link->pointer != NULL && is_in_slack(ranking->graph, source, link->edge.offset)) {
        return RANK_STRAY;
    }
    enum rank rank = link->pointer != NULL ? rank_declared(ranking, link)
                                           : rank_unknown(ranking, source, link, in_header);
    if (kind == ANCHOR_RUNTIME || kind == ANCHOR_MAPPING) {
        return kind == ANCHOR_RUNTIME ? RANK_RUNTIME : RANK_MAPPING;
    }
    if (kind != ANCHOR_THREAD || rank == RANK_BORROWED) {
        return rank;
    }
    /* A "void *" on a stack says no more than a word there, and is as often unset. */
    if (link->pointer != NULL && rank < RANK_LOCAL &&
        graph_form(ranking->graph, link->edge.target)->type != NULL &&
        link->pointer->target != NULL) {
        return rank <= RANK_DECLARED ? RANK_LOCAL : RANK_LOCAL_TO_INNER;
    }
    bool is_inner = (ranking->flags[link->edge.target] & (FLAG_START | FLAG_LINKS)) != 0;
    return rank == RANK_CONTRADICTED || (is_inner && !in_header) ? RANK_STACK_TO_INNER : RANK_STACK;
}

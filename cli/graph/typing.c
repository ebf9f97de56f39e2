/* Lets types flow along the pointers: from the variables, and from each object with a vtable.
 *
 * A block's form is a part of its shape, so it takes no memory of its own, and what a pointer does
 * to one block it does to all of that shape. A block is visited again when its form changes.
 * Pointers into the middle of blocks wait until those to their starts have had their say. If the
 * block's form then does not account for them, they lead to objects of their own, as in a pool.
 */
#include <string.h>

#include "cli/graph/fit.h"
#include "cli/types/containers.h"
#include "cli/types/spelling.h"
#include "common/text.h"

enum {
    MAX_OBJECTS = 500000,
    MAX_OBJECTS_OF_A_TYPE = 50000,
    /* Forms only ever get better, unless the debug information is damaged. */
    MAX_VISITS_PER_BLOCK = 8,
    CACHED_FITS = 1 << 14
};

/* What a pointer did to the last block of a shape that it met. */
struct cached_fit {
    const struct type *pointer;
    uint32_t shape;
    uint32_t inside;
    uint32_t result;
};

struct interior {
    struct edge edge;
    struct type *type;
};

struct typer {
    struct graph *graph;
    struct debug_info *info;
    struct queue blocks;
    ARRAY(struct interior) interiors;
    struct cached_fit *fits;
    struct id_map form_by_key;
    struct id_map objects_by_type;
    uint64_t visits_left;
    bool failed;
};

static uint32_t find_form(struct typer *typer, struct form form)
{
    if (form.type == NULL) {
        return 0;
    }
    const bool flags[] = {form.is_array,    form.is_named, form.is_pooled,  form.is_unordered,
                          form.is_doubtful, form.is_sure,  form.is_disputed};
    uint64_t key = (uint64_t)form.type->number << 32 | form.shift;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        key = key << 1 | flags[i];
    }
    uint64_t *position = id_map_slot(&typer->form_by_key, key);
    if (position == NULL || (*position == 0 && !ARRAY_PUSH(&typer->graph->forms, form))) {
        typer->failed = true;
        return 0;
    }
    *position = *position != 0 ? *position : typer->graph->forms.count - 1;
    return (uint32_t)*position;
}

static uint32_t reshape(struct typer *typer, uint32_t number, struct form form)
{
    struct shape shape = typer->graph->shapes.items[number];
    shape.form = find_form(typer, form);
    uint32_t result = graph_find_shape(typer->graph, shape);
    typer->failed |= result == NO_NODE;
    return result != NO_NODE ? result : number;
}

static void set_form(struct typer *typer, uint32_t block, struct form form)
{
    struct packed *shape_of = &typer->graph->shape_of;
    typer->failed |=
        !packed_set(shape_of, block, reshape(typer, packed_get(shape_of, block), form));
}

static bool has_vtable(const struct graph *graph, const struct shape *shape)
{
    return graph->types.items[shape->type].name[0] != '\0' && shape->traits == 0;
}

static uint32_t apply_pointer(struct typer *typer, const struct type *pointer, uint32_t inside,
                              uint32_t number)
{
    const struct graph *graph = typer->graph;
    const struct shape *shape = &graph->shapes.items[number];
    struct form fresh = fit_pointer(typer->info, pointer, inside, shape);
    const struct form *old = &graph->forms.items[shape->form];
    /* The vtable may be that of a struct's first member, or of an array's first element. */
    bool is_around = fresh.is_named && old->type != NULL && fresh.type != old->type &&
                     members_contain(typer->info, fresh.type, old->shift, old->type);
    if (fresh.type != NULL && has_vtable(graph, shape) && !is_around &&
        !(fresh.is_sure && fresh.is_array)) {
        /* The pointer may be to a base class. */
        fresh = (struct form){.type = fresh.type->kind == TYPE_STRUCT ? fresh.type : NULL};
    }
    return reshape(typer, number, fit_merge(typer->info, *old, fresh));
}

static bool has_edges(const struct graph *graph, uint32_t block)
{
    return graph->first_edge.items[block] != graph->first_edge.items[block + 1];
}

static void follow(struct typer *typer, const struct type *pointer, struct edge edge)
{
    struct graph *graph = typer->graph;
    struct type *type = pointer->target;
    uint32_t shape = packed_get(&graph->shape_of, edge.target);
    if (graph->shapes.items[shape].traits != 0) {
        return;
    }
    /* A "char *" to what has pointers and is no text may point to anything. */
    if (type->kind == TYPE_SCALAR &&
        (edge.inside != 0 || (!graph->shapes.items[shape].is_text && type->size == 1 &&
                              !type_owns(pointer) && has_edges(graph, edge.target)))) {
        return;
    }
    uint32_t mixed = (pointer->number * 31 + edge.inside) * UINT32_C(0x9e3779b1) + shape;
    struct cached_fit *cached = &typer->fits[mixed % CACHED_FITS];
    if (cached->pointer != pointer || cached->shape != shape || cached->inside != edge.inside) {
        *cached = (struct cached_fit){pointer, shape, edge.inside,
                                      apply_pointer(typer, pointer, edge.inside, shape)};
    }
    if (cached->result != shape) {
        typer->failed |= !packed_set(&graph->shape_of, edge.target, cached->result);
        queue_push(&typer->blocks, edge.target);
    }
    const struct form *form = graph_form(graph, edge.target);
    bool may_pool = form->type == type && !form->is_pooled;
    if (edge.inside != 0 && type->kind != TYPE_ARRAY && type->size > 0 &&
        pointer->hold != HOLD_BACK && (may_pool || !form_covers(form, edge.inside))) {
        typer->failed |= !ARRAY_PUSH(&typer->interiors, (struct interior){edge, type});
    }
}

static void visit(struct typer *typer, const struct span *span)
{
    const struct graph *graph = typer->graph;
    for (uint32_t i = span->first; i < span->end; i++) {
        struct edge edge = span_edge(graph, span, i);
        if (span->end - i > EDGE_LEAD) {
            graph_prefetch_shape(graph, span_target(graph, span, i + EDGE_LEAD));
        }
        const struct type *pointer = form_pointer(typer->info, &span->form, edge.offset);
        if (pointer != NULL && pointer->kind == TYPE_UNION) {
            pointer = fit_choose(graph, pointer, edge);
        }
        if (pointer != NULL && pointer->target != NULL) {
            follow(typer, pointer, edge);
        }
    }
}

static void drain(struct typer *typer)
{
    struct graph *graph = typer->graph;
    for (; queue_length(&typer->blocks) > 0 && typer->visits_left > 0; typer->visits_left--) {
        uint32_t block = span_take(&typer->blocks, graph, NULL, NULL);
        if (graph_form(graph, block)->is_doubtful) {
            set_form(typer, block, fit_settle(graph, block));
        }
        struct span span = span_of_block(graph, block);
        visit(typer, &span);
    }
}

static void add_object(struct typer *typer, struct interior interior)
{
    struct graph *graph = typer->graph;
    struct anchors *anchors = &graph->anchors;
    struct span whole = span_of_block(graph, interior.edge.target);
    struct anchor object = {
        .kind = ANCHOR_OBJECT,
        .form = {.type = interior.type, .shift = interior.edge.inside, .is_pooled = true},
        .first = span_seek(graph, &whole, interior.edge.inside),
        .end = span_seek(graph, &whole, interior.edge.inside + interior.type->size)};
    uint64_t key = anchors_object_key(interior.edge);
    if (object.first == object.end || anchors->objects.count >= MAX_OBJECTS ||
        id_map_get(&anchors->objects, key) != 0) {
        return;
    }
    uint64_t *count = id_map_slot(&typer->objects_by_type, interior.type->number);
    if (count != NULL && ++*count > MAX_OBJECTS_OF_A_TYPE) {
        return;
    }
    uint64_t *position = id_map_slot(&anchors->objects, key);
    if (position == NULL || !ARRAY_PUSH(&anchors->list, object)) {
        typer->failed = true;
        return;
    }
    *position = anchors->list.count;
    struct span span = span_of_anchor(graph, &object);
    visit(typer, &span);
}

static void enter(struct typer *typer, struct interior interior)
{
    struct graph *graph = typer->graph;
    uint32_t block = interior.edge.target;
    uint32_t inside = interior.edge.inside;
    struct form form = *graph_form(graph, block);
    uint64_t size = graph_shape(graph, block)->size;
    if (inside > size || interior.type->size > size - inside) {
        return;
    }
    if (form.type == interior.type && inside != form.shift && !form.is_pooled && !form.is_sure) {
        form.is_pooled = true;
        form.is_named = form.is_named && form.is_array;
        set_form(typer, block, form);
    }
    if (form_covers(&form, inside)) {
        return;
    }
    struct form shifted = form.type == NULL && inside <= HEADER_BYTES
                              ? fit_type(typer->info, interior.type, inside, size)
                              : (struct form){0};
    if (shifted.is_named || shifted.is_doubtful) {
        shifted.is_named = false;
        set_form(typer, block, shifted);
        queue_push(&typer->blocks, block);
    } else {
        add_object(typer, interior);
    }
}

static void propagate(struct typer *typer)
{
    drain(typer);
    while (typer->interiors.count > 0 && !typer->failed) {
        size_t count = typer->interiors.count;
        for (size_t i = 0; i < count; i++) {
            enter(typer, typer->interiors.items[i]);
        }
        typer->interiors.count -= count;
        memmove(typer->interiors.items, &typer->interiors.items[count],
                typer->interiors.count * sizeof(struct interior));
        drain(typer);
    }
}

/* `classes` remembers a form for each name, plus one. */
static uint32_t shape_by_vtable(struct typer *typer, uint32_t number, struct id_map *classes)
{
    struct graph *graph = typer->graph;
    struct shape shape = graph->shapes.items[number];
    if (!has_vtable(graph, &shape)) {
        return number;
    }
    uint64_t *known = id_map_slot(classes, (uint64_t)shape.name + 1);
    if (known != NULL && *known == 0) {
        struct form form = {0};
        form.type = containers_find_class(typer->info, graph->names.items[shape.name], &form.shift);
        *known = find_form(typer, form) + 1;
    }
    struct form form = graph->forms.items[known != NULL ? *known - 1 : 0];
    if (form.type != NULL) {
        form = fit_type(typer->info, form.type, form.shift, shape.size);
        form.is_sure = form.is_named;
    }
    return reshape(typer, number, form);
}

static void seed_vtables(struct typer *typer)
{
    struct graph *graph = typer->graph;
    struct id_map classes = {0};
    ARRAY(uint32_t) shapes = {0};
    bool any = false;
    for (uint32_t i = 0, count = (uint32_t)graph->shapes.count; i < count && !typer->failed; i++) {
        uint32_t shape = shape_by_vtable(typer, i, &classes);
        any |= shape != i;
        typer->failed |= !ARRAY_PUSH(&shapes, shape);
    }
    for (uint32_t block = 0; any && !typer->failed && block < graph_blocks(graph); block++) {
        uint32_t old = packed_get(&graph->shape_of, block);
        if (old < shapes.count && shapes.items[old] != old &&
            graph->reach.items[block] == REACH_LIVE) {
            typer->failed = !packed_set(&graph->shape_of, block, shapes.items[old]);
            queue_push(&typer->blocks, block);
        }
    }
    ARRAY_FREE(&shapes);
    id_map_free(&classes);
}

static bool is_class_of_vtable(const struct graph *graph, const struct shape *shape,
                               const struct form *form)
{
    if (form->type == NULL || form->is_array || !has_vtable(graph, shape)) {
        return false;
    }
    struct buffer plain = {0};
    spelling_append(&plain, graph->types.items[shape->type].name, LANGUAGE_CXX);
    bool same = strcmp(form->type->name, buffer_text(&plain)) == 0;
    buffer_free(&plain);
    return same;
}

/* A class keeps the name that its vtable gives, which a leaked block of it has too. It loses that
 * only if the block is far too large, as a pool is that starts with such an object. */
static void name_shape(struct typer *typer, struct shape *shape)
{
    struct graph *graph = typer->graph;
    struct form form = graph->forms.items[shape->form];
    form.is_doubtful = form.is_sure = form.is_disputed = false;
    shape->form = find_form(typer, form);
    if (form.type == NULL) {
        return;
    }
    bool is_class = is_class_of_vtable(graph, shape, &form);
    struct buffer name = {0};
    if (form.is_named && !is_class) {
        const struct type *named = form.type->contents != NULL ? form.type->contents : form.type;
        buffer_printf(&name, "%s%s", named->name, form.is_array ? "[]" : "");
    } else if (is_class && !form.is_named && shape->size >= POOL_BYTES &&
               shape->size / 4 >= form.type->size) {
        census_append_name(&name, graph->types.items, 0, shape->size);
    } else {
        return;
    }
    uint32_t number = graph_name(graph, buffer_text(&name));
    typer->failed |= name.failed || number == NO_NODE;
    shape->name = number != NO_NODE ? number : shape->name;
    buffer_free(&name);
}

bool typing_run(struct graph *graph)
{
    struct typer typer = {.graph = graph,
                          .info = graph->debug_info,
                          .fits = memory_alloc(CACHED_FITS * sizeof(struct cached_fit)),
                          .visits_left = (uint64_t)graph_blocks(graph) * MAX_VISITS_PER_BLOCK};
    typer.failed = typer.fits == NULL;
    seed_vtables(&typer);
    for (size_t i = 0, count = graph->anchors.list.count; i < count && !typer.failed; i++) {
        struct span span = span_of_anchor(graph, &graph->anchors.list.items[i]);
        if (span.form.type != NULL) {
            visit(&typer, &span);
        }
    }
    if (!typer.failed) {
        propagate(&typer);
    }
    for (size_t i = 0; i < graph->shapes.count; i++) {
        name_shape(&typer, &graph->shapes.items[i]);
    }
    if (debug_info_types(typer.info)->failed) {
        buffer_printf(&graph->notes,
                      "some types are missing: memory ran out while they were read\n");
    }
    bool ok = !typer.failed && !typer.blocks.failed;
    ARRAY_FREE(&typer.blocks.nodes);
    ARRAY_FREE(&typer.interiors);
    memory_free(typer.fits);
    id_map_free(&typer.form_by_key);
    id_map_free(&typer.objects_by_type);
    return ok;
}

/* An owner is found by its parent and the name of its step: a member, an index or an offset.
 *
 * Three things keep the tree small. The elements of a long array or a container share the one step
 * "[]". A step that the path has taken before leads back to the owner that it made then, so a
 * recursive structure is one owner. And a tree that is full or too deep gives a block to the owner
 * of the block that points to it. Each answer is cached in `by_step`, since most pointers repeat a
 * step.
 */
#include "cli/graph/path_tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /* Beyond either, a block is charged to the owner of the block that points to it. */
    MAX_OWNERS = 100000,
    MAX_DEPTH = 40,
    /* Each variable of a runtime raises MAX_OWNERS by this, as most are functions and classes. */
    OWNERS_PER_VARIABLE = 6,
    /* In a repeated owner, only an array this short keeps its indices, as the two tables of a
     * dictionary do. */
    MAX_INDEXED_IN_MANY = 4,
    /* A longer array of pointers on the heap is most likely a list that grows. */
    MAX_INDEXED_POINTERS = 9,
    TABLE_POINTERS = 128,
    TABLE_POINTERS_IN_MANY = 16
};

#define WORD_STEP (UINT64_C(1) << 63)

void path_tree_free(struct path_tree *tree)
{
    ARRAY_FREE(&tree->owners);
    id_map_free(&tree->by_name);
    id_map_free(&tree->by_step);
}

/* The key of a top has its kind in place of a parent. */
static uint32_t find_owner(struct path_tree *tree, struct owner model)
{
    uint64_t above = model.parent != NO_NODE ? model.parent + ANCHOR_OBJECT + 1 : model.kind + 1U;
    uint64_t *position = id_map_slot(&tree->by_name, above << 32 | model.name);
    if (position == NULL || model.name == NO_NODE ||
        (*position == 0 && !ARRAY_PUSH(&tree->owners, model))) {
        tree->failed = true;
        return 0;
    }
    *position = *position != 0 ? *position : tree->owners.count;
    return (uint32_t)(*position - 1);
}

static uint32_t find_top(struct path_tree *tree, enum anchor_kind kind, uint32_t name)
{
    return find_owner(tree, (struct owner){.parent = NO_NODE,
                                           .name = name,
                                           .joint = "",
                                           .kind = kind == ANCHOR_RUNTIME ? ANCHOR_GLOBAL : kind,
                                           .module = NO_NODE,
                                           .is_repeated = kind == ANCHOR_MAPPING});
}

static uint32_t find_child(struct path_tree *tree, uint32_t parent, const char *joint,
                           uint32_t name)
{
    const struct owner *above = &tree->owners.items[parent];
    return find_owner(tree, (struct owner){.parent = parent,
                                           .name = name,
                                           .joint = joint,
                                           .kind = above->kind,
                                           .module = NO_NODE,
                                           .depth = above->depth + 1,
                                           .is_repeated = above->is_repeated});
}

/* The first owner is that of the blocks whose pointers were gone by the time they were read. */
bool path_tree_begin(struct path_tree *tree)
{
    find_top(tree, ANCHOR_MAPPING, graph_name(tree->graph, "memory that was changing"));
    find_top(tree, ANCHOR_GLOBAL,
             graph_name(tree->graph, "(the smaller variables of all modules)"));
    return !tree->failed;
}

uint32_t path_tree_root(struct path_tree *tree, const struct anchor *anchor)
{
    uint32_t owner = find_top(tree, anchor->kind, anchor->top);
    if (anchor->is_of_runtime && anchor->kind == ANCHOR_GLOBAL && owner > OWNER_OF_SMALL) {
        tree->owners.items[owner].is_of_runtime = true;
        tree->variables++;
    }
    owner = anchor->place != NO_NODE ? find_child(tree, owner, ": ", anchor->place) : owner;
    if (anchor->module != NO_NODE && owner > OWNER_OF_SMALL) {
        tree->owners.items[owner].module = anchor->module;
    }
    owner = anchor->variable != NO_NODE ? find_child(tree, owner, ": ", anchor->variable) : owner;
    tree->owners.items[owner].type = anchor->form.type;
    return owner;
}

static uint32_t find_element(struct path_tree *tree, uint32_t parent, uint64_t index,
                             uint64_t count)
{
    bool in_many = tree->owners.items[parent].is_repeated;
    bool has_index = count > 0 && count <= (in_many ? MAX_INDEXED_IN_MANY : MEMBERS_MAX_INDEXED);
    char name[32];
    snprintf(name, sizeof name, has_index ? "[%" PRIu64 "]" : MEMBER_ELEMENTS, index);
    uint32_t child = find_child(tree, parent, "", graph_name(tree->graph, name));
    tree->owners.items[child].is_repeated |= !has_index;
    return child;
}

/* A recursive structure is one step. Returns the ancestor that the same step has made already, or
 * `parent` if the tree is full, or else NO_NODE. Without types, two structs may have one size. So
 * unless `target_bytes` is 0, the ancestor's first block must have that size too, or the step must
 * be taken for the third time. */
static uint32_t find_fold(struct path_tree *tree, uint32_t parent, uint64_t step_key,
                          uint64_t target_bytes)
{
    struct owner *owners = tree->owners.items;
    for (uint32_t at = parent; at != NO_NODE; at = owners[at].parent) {
        if (owners[at].step_key != step_key) {
            continue;
        }
        if (target_bytes == 0 ||
            graph_shape(tree->graph, owners[at].example)->size == target_bytes) {
            owners[at].is_repeated = true;
            return at;
        }
        target_bytes = 0;
    }
    if (tree->owners.count < MAX_OWNERS + OWNERS_PER_VARIABLE * tree->variables &&
        owners[parent].depth < MAX_DEPTH) {
        return NO_NODE;
    }
    owners[parent].is_mixed = owners[parent].is_repeated = true;
    return parent;
}

static uint64_t mix(uint64_t first, uint64_t second)
{
    uint64_t hash = (first ^ first >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    return ((hash ^ hash >> 32) + second) * UINT64_C(0xbf58476d1ce4e5b9) | 1;
}

static uint32_t remember(struct path_tree *tree, uint64_t key, uint32_t owner)
{
    uint64_t *slot = id_map_slot(&tree->by_step, key);
    if (slot != NULL) {
        *slot = (uint64_t)owner + 1;
    }
    return owner;
}

static const char *joint_of(const struct source *source)
{
    const struct form *form = &source->span.form;
    bool is_pointed_to = source->block != NO_NODE || source->is_object;
    return is_pointed_to && !form->is_array && form->type->shape == NULL &&
                   form->type->language != LANGUAGE_RUST
               ? "->"
               : ".";
}

static uint32_t add_steps(struct path_tree *tree, const struct source *source,
                          const struct steps *steps)
{
    uint32_t owner = source->owner;
    const char *joint = joint_of(source);
    bool in_node = source->span.form.type->shape != NULL;
    for (const struct step *step = steps->list; step < steps->list + steps->count; step++) {
        tree->owners.items[owner].is_repeated |= in_node && step->name != NULL;
        owner = step->name != NULL
                    ? find_child(tree, owner, joint, graph_name(tree->graph, step->name))
                    : find_element(tree, owner, step->index, in_node ? 0 : step->count);
        tree->owners.items[owner].type = step->type;
        joint = ".";
    }
    return owner;
}

uint32_t path_tree_member(struct path_tree *tree, const struct source *source, uint64_t offset,
                          const struct type *pointer)
{
    struct debug_info *info = tree->graph->debug_info;
    const struct form *form = &source->span.form;
    struct step element = {.type =
                               form->type->contents != NULL ? form->type->contents : form->type};
    /* A container's own arrays are no steps. */
    bool has_element = form->is_array && form->type->shape == NULL;
    if (has_element && source->block != NO_NODE && !form->is_unordered) {
        uint64_t count = graph_shape(tree->graph, source->block)->size / form->type->size;
        uint64_t max_count =
            form->type->size > HEAP_WORD_BYTES ? MEMBERS_MAX_INDEXED : MAX_INDEXED_POINTERS;
        const struct owner *owner = &tree->owners.items[source->owner];
        bool has_index = count <= max_count && !owner->is_repeated && owner->blocks == 1;
        element.index = has_index ? (offset - form->shift) / form->type->size : 0;
        element.count = has_index ? count : 0;
    }
    offset = form_offset(form, offset);
    offset = offset < form->type->size && form->type->size <= MEMBERS_TABLE_BYTES
                 ? offset
                 : members_fold_offset(info, form->type, offset);
    uint64_t step_key =
        mix((uint64_t)form->type->number << 32 | pointer->number, offset) & ~WORD_STEP;
    uint64_t key = mix(step_key, (uint64_t)source->owner << 16 | element.index << 8 |
                                     element.count << 1 | has_element);
    uint64_t known = id_map_get(&tree->by_step, key);
    if (known != 0) {
        return (uint32_t)(known - 1);
    }
    uint32_t owner = find_fold(tree, source->owner, step_key, 0);
    if (owner == NO_NODE) {
        struct steps steps = {.list = {element}, .count = has_element};
        members_trace(info, form->type, offset, pointer, &steps);
        owner = add_steps(tree, source, &steps);
        if (owner != source->owner) {
            tree->owners.items[owner].step_key = step_key;
        }
    }
    return remember(tree, key, owner);
}

uint32_t path_tree_reference(struct path_tree *tree, const struct source *source, uint64_t offset,
                             unsigned target_traits)
{
    const struct shape *shape = graph_shape(tree->graph, source->block);
    const struct heap_type *type = &tree->graph->types.items[shape->type];
    size_t rank = ARRAY_RANK(&type->members, offset);
    bool is_member = rank > 0 && type->members.items[rank - 1].offset == offset;
    if (!is_member &&
        ((shape->traits & TRAIT_ELEMENTS) == 0 || (target_traits & TRAIT_PART) != 0)) {
        return source->owner;
    }
    uint64_t key = mix(mix(is_member ? shape->type : 0, is_member ? offset : 0), source->owner);
    uint64_t known = id_map_get(&tree->by_step, key);
    if (known != 0) {
        return (uint32_t)(known - 1);
    }
    /* The same attribute of the same class folds. Containers in containers do not. */
    uint32_t name = is_member ? graph_name(tree->graph, type->members.items[rank - 1].name) : 0;
    uint64_t step_key = is_member ? mix(mix(shape->name, name), 1) : key;
    uint32_t owner = find_fold(tree, source->owner, step_key, 0);
    if (owner == NO_NODE) {
        owner = is_member ? find_child(tree, source->owner, ".", name)
                          : find_element(tree, source->owner, 0, 0);
        tree->owners.items[owner].step_key = step_key;
    }
    return remember(tree, key, owner);
}

bool path_tree_is_elements(const struct path_tree *tree, uint32_t owner)
{
    return strcmp(tree->graph->names.items[tree->owners.items[owner].name], MEMBER_ELEMENTS) == 0;
}

static uint64_t size_at(const struct graph *graph, const struct span *span, uint32_t edge)
{
    return graph_shape(graph, span_target(graph, span, edge))->size;
}

bool path_tree_is_table(const struct path_tree *tree, const struct source *source)
{
    const struct graph *graph = tree->graph;
    const struct span *span = &source->span;
    uint32_t count = span->end - span->first;
    if (count >
        (tree->owners.items[source->owner].is_repeated ? TABLE_POINTERS_IN_MANY : TABLE_POINTERS)) {
        return true;
    }
    /* A short one has no gaps, and leads to blocks of one size. */
    return count > MAX_INDEXED_POINTERS &&
           span_edge(graph, span, span->end - 1).offset ==
               (uint64_t)(count - 1) * HEAP_WORD_BYTES &&
           size_at(graph, span, span->first) == size_at(graph, span, span->end - 1) &&
           size_at(graph, span, span->first) == size_at(graph, span, span->first + count / 2);
}

uint32_t path_tree_word(struct path_tree *tree, const struct source *source, uint64_t offset,
                        uint32_t target)
{
    bool is_variable = source->block == NO_NODE && !source->is_object;
    struct owner *above = &tree->owners.items[source->owner];
    if (is_variable && offset == FIGURE_UNKNOWN) {
        above->is_repeated |= source->span.end - source->span.first > 1;
        return source->owner;
    }
    bool is_table = path_tree_is_table(tree, source) || offset == FIGURE_UNKNOWN ||
                    (above->is_repeated && offset >= POOL_BYTES);
    if (is_variable && offset == 0 && !is_table && above->kind != ANCHOR_THREAD) {
        return source->owner;
    }
    uint64_t size = source->block != NO_NODE ? graph_shape(tree->graph, source->block)->size : 0;
    /* Tables of all sizes are alike, and so are tables in tables. Only their parent tells them
     * apart. */
    uint64_t step_key = (is_table ? mix(source->owner, 0) : mix(size, offset)) | WORD_STEP;
    uint64_t key = mix(step_key, source->owner);
    uint64_t known = id_map_get(&tree->by_step, key);
    if (known != 0) {
        return (uint32_t)(known - 1);
    }
    uint32_t owner =
        find_fold(tree, source->owner, step_key, graph_shape(tree->graph, target)->size);
    if (owner == NO_NODE) {
        char name[32];
        bool is_in_frame = is_variable && above->kind == ANCHOR_THREAD && above->type == NULL;
        snprintf(name, sizeof name, is_variable ? "+0x%" PRIx64 : "[+0x%" PRIx64 "]", offset);
        uint32_t number = graph_name(tree->graph, name);
        /* The nodes of a list may differ in size. */
        if (!is_table && above->is_repeated && above->name == number && above->links > 0) {
            return remember(tree, key, source->owner);
        }
        owner = is_table ? find_element(tree, source->owner, 0, 0)
                         : find_child(tree, source->owner, is_in_frame ? ": " : "", number);
        tree->owners.items[owner].step_key = step_key;
    }
    return remember(tree, key, owner);
}

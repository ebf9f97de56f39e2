/* Collects the blocks, and turns the addresses that they point to into node numbers. */
#include <string.h>

#include "cli/analyze/parts.h"
#include "common/text.h"
#include "protocol/census.h"

enum {
    /* Every so-manieth address is kept a second time, in an array that fits the cache. */
    LANDMARK_BLOCKS = 32,
    /* Leaves the numbers above it to the holders. */
    MAX_BLOCKS = 2000000000,
};
#define MAX_EDGES UINT64_C(4000000000)

uint32_t graph_name(struct graph *graph, const char *text)
{
    const json_t *known = json_object_get(graph->name_numbers, text);
    if (known != NULL) {
        return (uint32_t)json_integer_value(known);
    }
    size_t number = graph->names.count;
    if (!ARRAY_RESERVE(&graph->names, number + 1) ||
        json_object_set_new_nocheck(graph->name_numbers, text, json_integer((json_int_t)number)) !=
            0) {
        return NO_NODE;
    }
    graph->names.items[graph->names.count++] =
        json_object_iter_key(json_object_iter_at(graph->name_numbers, text));
    return (uint32_t)number;
}

/* The last item up to `key`, or the first. It has no branch to mispredict. */
static size_t search(const uint64_t *items, size_t count, uint64_t key)
{
    size_t low = 0;
    for (; count > 1; count -= count / 2) {
        low += items[low + count / 2] <= key ? count / 2 : 0;
    }
    return low;
}

static uint32_t search_from_landmark(const struct graph *graph, size_t landmark, uint64_t address)
{
    size_t first = landmark * LANDMARK_BLOCKS;
    return (uint32_t)(first + search(graph->addresses.items + first,
                                     min_u64(LANDMARK_BLOCKS, graph->addresses.count - first),
                                     address));
}

static size_t find_landmark(const struct graph *graph, uint64_t address)
{
    return search(graph->landmarks.items, graph->landmarks.count, address);
}

uint32_t graph_block_around(const struct graph *graph, uint64_t address)
{
    if (graph_blocks(graph) == 0) {
        return NO_NODE;
    }
    uint32_t block = search_from_landmark(graph, find_landmark(graph, address), address);
    return address - graph->addresses.items[block] < graph_shape(graph, block)->size ? block
                                                                                     : NO_NODE;
}

uint32_t graph_block_at(const struct graph *graph, uint64_t address)
{
    uint32_t block = graph_block_around(graph, address);
    return block != NO_NODE && graph->addresses.items[block] == address ? block : NO_NODE;
}

bool graph_mark_leaked(struct graph *graph, uint64_t address)
{
    uint32_t block = graph_block_at(graph, address);
    if (block != NO_NODE) {
        graph->reach.items[block] = REACH_LEAKED;
    }
    return block != NO_NODE;
}

static bool add_shape(struct graph *graph, const struct heap_block *block)
{
    struct buffer name = {0};
    census_append_name(&name, graph->types.items, block->type, block->size);
    struct shape shape = {block->size, block->type, graph_name(graph, buffer_text(&name))};
    bool ok = !name.failed && shape.name != NO_NODE && ARRAY_PUSH(&graph->shapes, shape);
    buffer_free(&name);
    return ok;
}

static uint32_t find_shape(struct graph *graph, const struct heap_block *block)
{
    /* Two shapes can share a key only if a size is over a terabyte; the next key is then tried. */
    for (uint64_t key = (block->size ^ (uint64_t)block->type << 40) | 1;; key += 2) {
        uint64_t *position = id_map_slot(&graph->shape_by_key, key);
        if (position == NULL || (*position == 0 && !add_shape(graph, block))) {
            return NO_NODE;
        }
        *position = *position != 0 ? *position : graph->shapes.count;
        const struct shape *shape = &graph->shapes.items[*position - 1];
        if (shape->size == block->size && shape->type == block->type) {
            return (uint32_t)(*position - 1);
        }
    }
}

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct graph *graph = context;
    graph->catalog = catalog;
    for (size_t i = 0; i < catalog->types.count; i++) {
        const char *name = catalog->types.items[i].name;
        struct heap_type copy = {.name = text_copy(name != NULL ? name : "")};
        if (copy.name == NULL || !ARRAY_PUSH(&graph->types, copy)) {
            memory_free(copy.name);
            return error_no_memory(err);
        }
    }
    return true;
}

static bool add_pointers(struct graph *graph, const struct heap_block *block)
{
    size_t wanted = graph->targets.count + block->pointer_count;
    if (!ARRAY_RESERVE(&graph->targets, wanted) ||
        (graph->keeps_offsets && !ARRAY_RESERVE(&graph->offsets, wanted))) {
        return false;
    }
    uint64_t previous = block->address;
    for (size_t i = 0; i < block->pointer_count; i++) {
        const struct heap_pointer *pointer = &block->pointers[i];
        if (pointer->target == previous || pointer->target == block->address) {
            continue;
        }
        previous = pointer->target;
        graph->targets.items[graph->targets.count++] = pointer->target;
        if (graph->keeps_offsets) {
            graph->offsets.items[graph->offsets.count++] =
                (uint32_t)min_u64(pointer->offset / HEAP_WORD_BYTES, NO_OFFSET);
        }
    }
    return true;
}

static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    struct graph *graph = context;
    if (graph->addresses.count == MAX_BLOCKS ||
        graph->targets.count + block->pointer_count + graph->catalog->pointers.count > MAX_EDGES) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "a heap of over 2 billion blocks or 4 billion pointers is too large");
    }
    uint32_t shape = find_shape(graph, block);
    return (shape != NO_NODE &&
            (graph->addresses.count % LANDMARK_BLOCKS != 0 ||
             ARRAY_PUSH(&graph->landmarks, block->address)) &&
            ARRAY_PUSH(&graph->addresses, block->address) && ARRAY_PUSH(&graph->shape_of, shape) &&
            ARRAY_PUSH(&graph->reach, (uint8_t)block->reach) &&
            ARRAY_PUSH(&graph->first_edge, (uint32_t)graph->targets.count) &&
            add_pointers(graph, block)) ||
           error_no_memory(err);
}

/* The edges take the place of the targets, which are twice their size. */
static bool resolve_targets(struct graph *graph)
{
    char *room = (char *)graph->targets.items;
    size_t count = graph->targets.count;
    const uint64_t *landmarks = graph->landmarks.items;
    size_t near = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t target = graph->targets.items[i];
        if (target < landmarks[near] ||
            (near + 1 < graph->landmarks.count && target >= landmarks[near + 1])) {
            near = find_landmark(graph, target);
        }
        uint32_t block = search_from_landmark(graph, near, target);
        if (graph->addresses.items[block] != target) {
            return false;
        }
        memcpy(room + i * sizeof block, &block, sizeof block);
    }
    void *smaller = count > 0 ? memory_resize(room, count * sizeof(uint32_t)) : NULL;
    graph->edges.items = smaller != NULL ? smaller : (void *)room;
    graph->edges.count = graph->edges.capacity = count;
    graph->targets.items = NULL;
    return true;
}

static bool roots_lead_to_blocks(const struct graph *graph)
{
    const struct heap_catalog *catalog = graph->catalog;
    for (size_t i = 0; i < catalog->roots.count; i++) {
        const struct heap_root *root = &catalog->roots.items[i];
        for (size_t at = root->first_pointer; at < root->first_pointer + root->pointer_count;
             at++) {
            if (graph_block_at(graph, catalog->pointers.items[at].target) == NO_NODE) {
                return false;
            }
        }
    }
    return true;
}

static bool on_end(void *context, struct error *err)
{
    struct graph *graph = context;
    const struct heap_catalog *catalog = graph->catalog;
    if (!resolve_targets(graph) || !roots_lead_to_blocks(graph)) {
        return error_set(err, ERROR_PROTOCOL, "a reference leads to no block");
    }
    return (ARRAY_PUSH(&graph->first_edge, (uint32_t)graph->edges.count) &&
            roots_attach(graph, catalog)) ||
           error_no_memory(err);
}

struct graph *graph_new(void)
{
    struct graph *graph = memory_alloc(sizeof *graph);
    if (graph != NULL) {
        graph->name_numbers = json_object();
    }
    return graph;
}

void graph_keep_offsets(struct graph *graph)
{
    graph->keeps_offsets = true;
}

struct heap_consumer graph_consumer(struct graph *graph)
{
    return (struct heap_consumer){on_begin, on_block, NULL, on_end, graph};
}

void graph_free(struct graph *graph)
{
    if (graph == NULL) {
        return;
    }
    for (size_t i = 0; i < graph->types.count; i++) {
        memory_free(graph->types.items[i].name);
    }
    void *owned[] = {
        graph->addresses.items,  graph->shape_of.items,      graph->reach.items,
        graph->first_edge.items, graph->edges.items,         graph->offsets.items,
        graph->holders.items,    graph->origins.items,       graph->shapes.items,
        graph->types.items,      (void *)graph->names.items, graph->targets.items,
        graph->landmarks.items,  graph->dominators.node,     graph->dominators.dominator,
    };
    for (size_t i = 0; i < COUNT_OF(owned); i++) {
        memory_free(owned[i]);
    }
    id_map_free(&graph->shape_by_key);
    json_decref(graph->name_numbers);
    memory_free(graph);
}

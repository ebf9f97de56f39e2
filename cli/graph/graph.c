/* Collects the blocks, and turns the addresses that they point to into node numbers. */
#include <string.h>

#include "cli/graph/parts.h"
#include "cli/memory/guard.h"
#include "cli/memory/huge_pages.h"

enum {
    /* Every so-manieth address is kept a second time, in an array that fits the cache. */
    LANDMARK_BLOCKS = 32,
    BATCH = 32,
    /* An address, a shape, a reach and a first edge. */
    LEAST_BYTES_PER_BLOCK = 17,
    /* So few are not worth a look at the limit. */
    UNASKED_BLOCKS = 100000,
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

/* Narrows each `found`, which starts a range of `count` items, to the last item up to its key, or
 * the first. The searches advance in step and without a branch, so their cache misses overlap. */
static inline void search(const uint64_t *items, size_t last, size_t count, const uint64_t *keys,
                          size_t *found, size_t searches)
{
    for (; count > 1; count -= count / 2) {
        for (size_t i = 0; i < searches; i++) {
            size_t middle = min_u64(found[i] + count / 2, last);
            found[i] += (middle - found[i]) * (items[middle] <= keys[i]);
        }
    }
}

/* For each address, the last block that starts at or below it, or the first block. */
static inline void find_blocks(const struct graph *graph, const uint64_t *addresses, size_t *found,
                               size_t count)
{
    memset(found, 0, count * sizeof *found);
    search(graph->landmarks.items, graph->landmarks.count - 1, graph->landmarks.count, addresses,
           found, count);
    for (size_t i = 0; i < count; i++) {
        found[i] *= LANDMARK_BLOCKS;
    }
    search(graph->addresses.items, graph->addresses.count - 1, LANDMARK_BLOCKS, addresses, found,
           count);
}

uint32_t graph_block_around(const struct graph *graph, uint64_t address)
{
    size_t block = 0;
    if (graph_blocks(graph) == 0) {
        return NO_NODE;
    }
    find_blocks(graph, &address, &block, 1);
    return address - graph->addresses.items[block] < graph_shape(graph, (uint32_t)block)->size
               ? (uint32_t)block
               : NO_NODE;
}

uint32_t graph_block_at(const struct graph *graph, uint64_t address)
{
    uint32_t block = graph_block_around(graph, address);
    return block != NO_NODE && graph->addresses.items[block] == address ? block : NO_NODE;
}

bool graph_mark_leaked(struct graph *graph, uint64_t address)
{
    if (graph->is_shed) {
        return true;
    }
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

static void free_pointers(struct graph *graph)
{
    ARRAY_FREE(&graph->first_edge);
    ARRAY_FREE(&graph->edges);
    ARRAY_FREE(&graph->offsets);
    ARRAY_FREE(&graph->origins);
    ARRAY_FREE(&graph->targets);
    ARRAY_FREE(&graph->landmarks);
    memory_free(graph->dominators.node);
    memory_free(graph->dominators.dominator);
    graph->dominators = (struct dominators){0};
}

static void free_blocks(struct graph *graph)
{
    ARRAY_FREE(&graph->addresses);
    ARRAY_FREE(&graph->shape_of);
    ARRAY_FREE(&graph->reach);
    ARRAY_FREE(&graph->shapes);
    id_map_free(&graph->shape_by_key);
}

void graph_count_blocks(const struct graph *graph, struct census *census)
{
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        const struct shape *shape = graph_shape(graph, block);
        census_add(census, &(struct heap_block){.address = graph->addresses.items[block],
                                                .size = shape->size,
                                                .type = shape->type,
                                                .reach = graph->reach.items[block]});
    }
}

void graph_shed(struct graph *graph)
{
    free_pointers(graph);
    graph_count_blocks(graph, &graph->census);
    free_blocks(graph);
    graph->is_shed = true;
}

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct graph *graph = context;
    graph->catalog = catalog;
    for (size_t i = 0; i < catalog->types.count; i++) {
        struct heap_type copy;
        if (!catalog_copy_type(&copy, &catalog->types.items[i]) ||
            !ARRAY_PUSH(&graph->types, copy)) {
            catalog_free_type(&copy);
            return error_no_memory(err);
        }
    }
    graph->is_shed =
        catalog->blocks > UNASKED_BLOCKS && catalog->blocks > memory_room() / LEAST_BYTES_PER_BLOCK;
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

static bool add_block(struct graph *graph, const struct heap_block *block)
{
    uint32_t shape = find_shape(graph, block);
    /* The address comes last, since it makes the block count. */
    return shape != NO_NODE &&
           (graph->addresses.count % LANDMARK_BLOCKS != 0 ||
            ARRAY_PUSH(&graph->landmarks, block->address)) &&
           ARRAY_PUSH(&graph->shape_of, shape) &&
           ARRAY_PUSH(&graph->reach, (uint8_t)block->reach) &&
           ARRAY_PUSH(&graph->first_edge, (uint32_t)graph->targets.count) &&
           add_pointers(graph, block) && ARRAY_PUSH(&graph->addresses, block->address);
}

static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    struct graph *graph = context;
    if (graph->addresses.count == MAX_BLOCKS ||
        graph->targets.count + block->pointer_count + graph->catalog->pointers.count > MAX_EDGES) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "a heap of over 2 billion blocks or 4 billion pointers is too large");
    }
    if (!graph->is_shed && !add_block(graph, block)) {
        graph_shed(graph);
    }
    if (graph->is_shed) {
        census_add(&graph->census, block);
    }
    return !graph->census.failed || error_no_memory(err);
}

/* Leaves room for `more` items, so that the holders do not move the array again. */
#define MOVE_TO_HUGE_PAGES(array, more)                                                            \
    huge_pages_move(&(array)->items, &(array)->capacity, (array)->count, more,                     \
                    sizeof *(array)->items)

/* The edges take the place of the targets, which are twice their size. */
static bool resolve_targets(struct graph *graph)
{
    char *room = (char *)graph->targets.items;
    size_t count = graph->targets.count;
    MOVE_TO_HUGE_PAGES(&graph->addresses, 0);
    for (size_t done = 0; done < count; done += BATCH) {
        size_t batch = min_u64(count - done, BATCH);
        size_t found[BATCH];
        find_blocks(graph, &graph->targets.items[done], found, batch);
        for (size_t i = 0; i < batch; i++) {
            uint32_t block = (uint32_t)found[i];
            if (graph->addresses.items[block] != graph->targets.items[done + i]) {
                return false;
            }
            memcpy(room + (done + i) * sizeof block, &block, sizeof block);
        }
    }
    graph->edges.items = (void *)room;
    graph->edges.count = graph->edges.capacity = count;
    graph->targets.items = NULL;
    MOVE_TO_HUGE_PAGES(&graph->edges, graph->catalog->pointers.count + graph->catalog->roots.count);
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
    if (graph->is_shed) {
        return true;
    }
    if (!resolve_targets(graph) || !roots_lead_to_blocks(graph)) {
        return error_set(err, ERROR_PROTOCOL, "a reference leads to no block");
    }
    if (!ARRAY_PUSH(&graph->first_edge, (uint32_t)graph->edges.count)) {
        graph_shed(graph);
        return true;
    }
    MOVE_TO_HUGE_PAGES(&graph->first_edge, catalog->roots.count + 1);
    MOVE_TO_HUGE_PAGES(&graph->shape_of, 0);
    if (roots_attach(graph, catalog)) {
        graph->knows_leaks = true;
    } else {
        graph_shed(graph);
    }
    return true;
}

struct graph *graph_new(void)
{
    struct graph *graph = memory_alloc(sizeof *graph);
    if (graph != NULL) {
        graph->name_numbers = json_object();
        graph->knows_leaks = true;
    }
    return graph;
}

void graph_keep_offsets(struct graph *graph)
{
    graph->keeps_offsets = true;
}

void graph_expect_leak_list(struct graph *graph)
{
    graph->knows_leaks = false;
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
        catalog_free_type(&graph->types.items[i]);
    }
    free_pointers(graph);
    free_blocks(graph);
    census_free(&graph->census);
    ARRAY_FREE(&graph->holders);
    ARRAY_FREE(&graph->types);
    memory_free((void *)graph->names.items);
    json_decref(graph->name_numbers);
    memory_free(graph);
}

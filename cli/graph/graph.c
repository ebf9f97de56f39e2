/* Collects the blocks, and turns the addresses that they point to into node numbers. */
#include <string.h>

#include "cli/graph/parts.h"
#include "cli/memory/guard.h"
#include "cli/memory/huge_pages.h"
#include "protocol/modules.h"

enum {
    /* A block takes half an address, a reach, a first edge and a top, besides its shape and its
     * pointers. */
    MIN_BYTES_PER_BLOCK = 13,
    /* Up to this many blocks, the memory limit is not checked beforehand. */
    UNASKED_BLOCKS = 100000,
    /* The node numbers above this are left to the holders. */
    MAX_BLOCKS = 2000000000,
    MAX_ROOTS = 100000000,
    /* The graph keeps at most this many edges that only lead from one pooled object to another. */
    SPARE_EDGES = 2000000,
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

uint32_t graph_name_variable(struct graph *graph, const char *symbol)
{
    const char *tag = strstr(symbol, "[abi:");
    const char *end = tag != NULL ? strchr(tag, ']') : NULL;
    if (end == NULL) {
        return graph_name(graph, symbol);
    }
    struct buffer name = {0};
    buffer_printf(&name, "%.*s%s", (int)(tag - symbol), symbol, end + 1);
    uint32_t number = name.failed ? NO_NODE : graph_name(graph, buffer_text(&name));
    buffer_free(&name);
    return number;
}

uint32_t graph_block_around(const struct graph *graph, uint64_t address)
{
    uint32_t block = addresses_find(&graph->addresses, address);
    if (block == NO_NODE) {
        return NO_NODE;
    }
    uint64_t offset = address - addresses_get(&graph->addresses, block);
    return offset < graph_shape(graph, block)->size ? block : NO_NODE;
}

static bool starts_at(const struct graph *graph, uint32_t block, uint64_t address)
{
    return block < graph_blocks(graph) && addresses_get(&graph->addresses, block) == address;
}

bool graph_mark_leaked(struct graph *graph, uint64_t address)
{
    if (graph->is_shed) {
        return true;
    }
    /* Where there are many leaks, most of them follow each other. */
    uint32_t block = graph->next_leak;
    if (!starts_at(graph, block, address)) {
        block = addresses_find(&graph->addresses, address);
    }
    if (!starts_at(graph, block, address)) {
        return false;
    }
    graph->reach.items[block] = REACH_LEAKED;
    graph->next_leak = block + 1;
    return true;
}

static bool add_shape(struct graph *graph, struct shape shape)
{
    struct buffer name = {0};
    census_append_name(&name, graph->types.items, shape.type, shape.size);
    shape.traits = (uint8_t)graph->types.items[shape.type].traits;
    shape.name = graph_name(graph, buffer_text(&name));
    bool ok = !name.failed && shape.name != NO_NODE && ARRAY_PUSH(&graph->shapes, shape);
    buffer_free(&name);
    return ok;
}

uint32_t graph_find_shape(struct graph *graph, struct shape model)
{
    /* Where two shapes share a key, the next key is tried. */
    uint64_t key = model.size ^ (uint64_t)model.type << 40 ^ (uint64_t)model.form << 28;
    for (key = (key ^ (uint64_t)model.is_text << 63) | 1;; key += 2) {
        uint64_t *position = id_map_slot(&graph->shape_by_key, key);
        if (position == NULL || (*position == 0 && !add_shape(graph, model))) {
            return NO_NODE;
        }
        *position = *position != 0 ? *position : graph->shapes.count;
        const struct shape *shape = &graph->shapes.items[*position - 1];
        if (shape->size == model.size && shape->type == model.type && shape->form == model.form &&
            shape->is_text == model.is_text) {
            return (uint32_t)(*position - 1);
        }
    }
}

static void free_pointers(struct graph *graph)
{
    ARRAY_FREE(&graph->first_edge);
    ARRAY_FREE(&graph->edges);
    column_free(&graph->offsets);
    column_free(&graph->insides);
    anchors_free(&graph->anchors);
    ARRAY_FREE(&graph->origins);
    targets_free(&graph->targets);
    memory_free(graph->tops);
    graph->tops = NULL;
    memory_free(graph->dominators.node);
    memory_free(graph->dominators.dominator);
    graph->dominators = (struct dominators){0};
}

static void free_blocks(struct graph *graph)
{
    addresses_free(&graph->addresses);
    packed_free(&graph->shape_of);
    ARRAY_FREE(&graph->reach);
    ARRAY_FREE(&graph->shapes);
    id_map_free(&graph->shape_by_key);
    ARRAY_FREE(&graph->forms);
    debug_info_close(graph->debug_info);
    graph->debug_info = NULL;
}

void graph_count_blocks(const struct graph *graph, bool by_name, struct census *census)
{
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        const struct shape *shape = graph_shape(graph, block);
        census_add(census, &(struct heap_block){.address = addresses_get(&graph->addresses, block),
                                                .size = shape->size,
                                                .type = by_name ? shape->name : shape->type,
                                                .reach = graph->reach.items[block]});
    }
}

void graph_shed(struct graph *graph)
{
    free_pointers(graph);
    graph_count_blocks(graph, false, &graph->census);
    free_blocks(graph);
    graph->is_shed = true;
}

static void open_debug_info(struct graph *graph, const struct heap_catalog *catalog)
{
    graph->debug_info = debug_info_open(graph->pid, catalog, &graph->notes);
    if (graph->debug_info != NULL && !catalog->has_offsets) {
        debug_info_close(graph->debug_info);
        graph->debug_info = NULL;
        buffer_printf(&graph->notes, "the blocks have no types from debug information: hpcmd 0.2.0 "
                                     "and earlier, and dump_at, record too little of a heap\n");
    }
    graph->spare_edges = graph->debug_info != NULL ? SPARE_EDGES : 0;
}

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct graph *graph = context;
    graph->catalog = catalog;
    for (size_t i = 0; i < catalog->modules.count; i++) {
        modules_put(graph->modules, &catalog->modules.items[i]);
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        struct heap_type copy;
        if (!catalog_copy_type(&copy, &catalog->types.items[i]) ||
            !ARRAY_PUSH(&graph->types, copy)) {
            catalog_free_type(&copy);
            return error_no_memory(err);
        }
    }
    graph->is_shed =
        catalog->blocks > UNASKED_BLOCKS && catalog->blocks > memory_room() / MIN_BYTES_PER_BLOCK;
    if (graph->wants_types && !graph->is_shed) {
        open_debug_info(graph, catalog);
    }
    graph->has_insides = catalog->has_offsets && (graph->wants_owners || graph->debug_info != NULL);
    graph->keeps_offsets |= graph->has_insides || graph->wants_owners;
    return ARRAY_PUSH(&graph->forms, (struct form){0}) || error_no_memory(err);
}

/* For what is reached, one pointer of a run to one block is enough. Types and owners also need the
 * next two, which may be a vector's ends, the one to the block's start, and those within pools. */
static bool is_needed(struct graph *graph, const struct heap_block *block, size_t number,
                      size_t run)
{
    const struct heap_pointer *pointer = &block->pointers[number];
    bool is_to_itself = pointer->target == block->address;
    if (!is_to_itself && run == 0) {
        return true;
    }
    if (!graph->has_insides) {
        return false;
    }
    if (!is_to_itself && (run <= 2 || (pointer->inside == 0 && pointer[-1].inside != 0))) {
        return true;
    }
    bool is_spared = block->size >= POOL_BYTES && graph->spare_edges > 0;
    graph->spare_edges -= is_spared;
    return is_spared;
}

static bool add_pointers(struct graph *graph, const struct heap_block *block)
{
    if (!ARRAY_RESERVE(&graph->edges, graph->edges.count + block->pointer_count)) {
        return false;
    }
    size_t run = 0;
    for (size_t i = 0; i < block->pointer_count; i++) {
        const struct heap_pointer *pointer = &block->pointers[i];
        run = i > 0 && pointer->target == pointer[-1].target ? run + 1 : 0;
        if (!is_needed(graph, block, i, run)) {
            continue;
        }
        graph->edges.items[graph->edges.count++] = (uint32_t)pointer->target;
        uint32_t word = (uint32_t)min_u64(pointer->offset / HEAP_WORD_BYTES, NO_OFFSET);
        if (!targets_push(&graph->targets, pointer->target) ||
            (graph->keeps_offsets && !column_push(&graph->offsets, word)) ||
            (graph->has_insides &&
             !column_push(&graph->insides, (uint32_t)min_u64(pointer->inside, UINT32_MAX)))) {
            return false;
        }
    }
    return true;
}

/* Neighbours are often alike. */
static uint32_t find_plain_shape(struct graph *graph, const struct heap_block *block)
{
    for (size_t back = 1; back <= 2 && back <= graph->shape_of.count; back++) {
        uint32_t number = packed_get(&graph->shape_of, graph->shape_of.count - back);
        const struct shape *shape = &graph->shapes.items[number];
        if (shape->size == block->size && shape->type == block->type &&
            shape->is_text == block->is_text) {
            return number;
        }
    }
    return graph_find_shape(
        graph, (struct shape){.size = block->size, .type = block->type, .is_text = block->is_text});
}

static bool add_block(struct graph *graph, const struct heap_block *block)
{
    uint32_t shape = find_plain_shape(graph, block);
    /* The address comes last, since it makes the block count. */
    return shape != NO_NODE && packed_push(&graph->shape_of, shape) &&
           ARRAY_PUSH(&graph->reach, (uint8_t)block->reach) &&
           ARRAY_PUSH(&graph->first_edge, (uint32_t)graph->edges.count) &&
           add_pointers(graph, block) && addresses_push(&graph->addresses, block->address);
}

static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    struct graph *graph = context;
    if (graph_blocks(graph) == MAX_BLOCKS || graph->catalog->roots.count > MAX_ROOTS ||
        graph->edges.count + block->pointer_count + graph->catalog->pointers.count > MAX_EDGES) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "a heap of over 2 billion blocks, 4 billion pointers or 100 million roots "
                         "is too large");
    }
    if (!graph->is_shed && !add_block(graph, block)) {
        graph_shed(graph);
    }
    if (graph->is_shed) {
        census_add(&graph->census, block);
    }
    return !graph->census.failed || error_no_memory(err);
}

/* Turns each address in `edges` into its block. Those of the catalog's pointers are put after the
 * last edge, so that one pass resolves them all. */
static bool resolve_targets(struct graph *graph)
{
    const struct heap_catalog *catalog = graph->catalog;
    /* The holders' edges will not move the arrays again. */
    if (!HUGE_PAGES_FIT(&graph->edges, catalog->pointers.count + catalog->roots.count + 1) ||
        !HUGE_PAGES_FIT(&graph->first_edge, catalog->roots.count + 3) ||
        !column_close(&graph->offsets) || !column_close(&graph->insides) ||
        !packed_close(&graph->shape_of)) {
        return false;
    }
    graph->first_edge.items[graph->first_edge.count++] = (uint32_t)graph->edges.count;
    for (size_t i = 0; i < catalog->pointers.count; i++) {
        uint64_t target = catalog->pointers.items[i].target;
        graph->edges.items[graph->edges.count + i] = (uint32_t)target;
        if (!targets_push(&graph->targets, target)) {
            return false;
        }
    }
    bool ok = targets_resolve(&graph->targets, &graph->addresses, graph->edges.items);
    targets_free(&graph->targets);
    return ok;
}

static bool are_blocks(const uint32_t *targets, size_t count)
{
    size_t i = 0;
    while (i < count && targets[i] != NO_NODE) {
        i++;
    }
    return i == count;
}

/* The catalog of an HPROF file also has pointers that belong to no root, and lead to no block. */
static bool all_lead_to_blocks(const struct graph *graph)
{
    const uint32_t *of_roots = &graph->edges.items[graph->edges.count];
    bool ok = are_blocks(graph->edges.items, graph->edges.count);
    for (size_t i = 0; ok && i < graph->catalog->roots.count; i++) {
        const struct heap_root *root = &graph->catalog->roots.items[i];
        ok = are_blocks(&of_roots[root->first_pointer], root->pointer_count);
    }
    return ok;
}

static bool attach_roots(struct graph *graph)
{
    /* The holders' edges will take the place of these. */
    size_t size = graph->catalog->pointers.count * sizeof(uint32_t);
    uint32_t *targets = memory_alloc(size);
    if (targets == NULL) {
        return false;
    }
    memcpy(targets, &graph->edges.items[graph->edges.count], size);
    bool needs_anchors = graph->wants_owners || graph->debug_info != NULL;
    bool ok = roots_attach(graph, graph->catalog, targets) &&
              (!needs_anchors || anchors_find(graph, graph->catalog, targets));
    memory_free(targets);
    return ok && (graph->debug_info == NULL || typing_run(graph));
}

static bool on_end(void *context, struct error *err)
{
    struct graph *graph = context;
    if (graph->is_shed) {
        return true;
    }
    bool fits = resolve_targets(graph);
    if (fits && !all_lead_to_blocks(graph)) {
        return error_set(err, ERROR_PROTOCOL, "a reference leads to no block");
    }
    if (fits && attach_roots(graph)) {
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
        graph->modules = json_object();
        graph->knows_leaks = true;
    }
    return graph;
}

void graph_keep_offsets(struct graph *graph)
{
    graph->keeps_offsets = true;
}

void graph_want_owners(struct graph *graph)
{
    graph->wants_owners = true;
}

void graph_want_types(struct graph *graph, pid_t pid)
{
    graph->wants_types = true;
    graph->pid = pid;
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
    json_decref(graph->modules);
    buffer_free(&graph->notes);
    memory_free(graph);
}

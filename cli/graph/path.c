#include "cli/graph/path.h"

#include <inttypes.h>

#include "cli/graph/parts.h"
#include "protocol/origin.h"

enum {
    END_STEPS = 50 /* are kept at each end of a long chain */
};

/* Breadth first. Leaves in `previous` each node's predecessor plus one; a start is its own. */
static void search(const struct graph *graph, uint32_t goal, uint32_t *previous, uint32_t *queue)
{
    bool leaked = graph->reach.items[goal] != REACH_LIVE;
    size_t count = 0;
    for (uint32_t node = leaked ? 0 : graph_blocks(graph);
         node < (leaked ? graph_blocks(graph) : graph_source(graph)); node++) {
        if (!leaked || graph->reach.items[node] == REACH_LEAKED) {
            previous[node] = node + 1;
            queue[count++] = node;
        }
    }
    for (size_t done = 0; done < count && previous[goal] == 0; done++) {
        const uint32_t *first = &graph->first_edge.items[queue[done]];
        for (uint32_t edge = first[0]; edge < first[1]; edge++) {
            uint32_t target = graph->edges.items[edge];
            if ((target & EDGE_BORROWED) == 0 && previous[target] == 0) {
                previous[target] = queue[done] + 1;
                queue[count++] = target;
            }
        }
    }
}

static uint32_t find_edge(const struct graph *graph, uint32_t from, uint32_t to)
{
    uint32_t edge = graph->first_edge.items[from];
    while (graph->edges.items[edge] != to) {
        edge++;
    }
    return edge;
}

/* Returns the bytes that each node retains, or NULL when memory runs out. */
static uint64_t *sum_retained(struct graph *graph)
{
    const struct dominators *tree = &graph->dominators;
    uint64_t *retained = dominators_compute(graph)
                             ? memory_alloc(((size_t)graph_source(graph) + 1) * sizeof *retained)
                             : NULL;
    for (uint32_t at = tree->count - 1; retained != NULL && at > 0; at--) {
        uint32_t node = tree->node[at];
        retained[node] += node < graph_blocks(graph) ? graph_shape(graph, node)->size : 0;
        retained[tree->node[tree->dominator[at]]] += retained[node];
    }
    return retained;
}

static void put_root(const struct graph *graph, uint32_t node, uint32_t next, json_t *path)
{
    json_t *root = json_put_object(path, "root");
    const struct origin *origin =
        &graph->origins
             .items[find_edge(graph, node, next) - graph->first_edge.items[graph_blocks(graph)]];
    holder_describe(graph, &graph->holders.items[node - graph_blocks(graph)], root);
    json_put_figure(root, "offset_bytes", origin->offset);
    if (origin->place != NO_NODE) {
        json_put_text(root, "place", graph->names.items[origin->place]);
    }
}

/* `chain` runs backwards, from the goal. */
static void put_steps(const struct graph *graph, const uint32_t *chain, size_t length,
                      const uint64_t *retained, json_t *path)
{
    json_t *steps = json_put_array(path, "steps");
    for (size_t left = length; left-- > 0;) {
        json_t *step = json_push_object(steps);
        if (length - left > END_STEPS && left >= END_STEPS) {
            json_put_figure(step, "skipped_blocks", left + 1 - END_STEPS);
            left = END_STEPS - 1;
        }
        uint32_t block = chain[left];
        json_put_address(step, "address", addresses_get(&graph->addresses, block));
        json_put_text(step, "name", graph->names.items[graph_shape(graph, block)->name]);
        json_put_figure(step, "size_bytes", graph_shape(graph, block)->size);
        json_put_figure(step, "retained_bytes",
                        retained[block] != 0 ? retained[block] : FIGURE_UNKNOWN);
        const struct heap_type *type = &graph->types.items[graph_shape(graph, block)->type];
        if (type->frames.count > 0) {
            origin_add(step, type, 1, graph_shape(graph, block)->size);
        }
        uint32_t word = left > 0
                            ? column_get(&graph->offsets, find_edge(graph, block, chain[left - 1]))
                            : NO_OFFSET;
        json_put_figure(step, "offset_bytes",
                        word != NO_OFFSET ? (uint64_t)word * HEAP_WORD_BYTES : FIGURE_UNKNOWN);
    }
}

bool path_put(struct graph *graph, uint64_t address, json_t *result, struct error *err)
{
    uint32_t goal = graph_block_around(graph, address);
    if (goal == NO_NODE) {
        error_set(err, ERROR_FAILED, "0x%" PRIx64 " lies in no allocated block", address);
        return error_hint(err, "the block may have been freed, or the memory is not malloc's");
    }
    uint64_t *retained = sum_retained(graph);
    uint32_t *previous = memory_alloc(graph_source(graph) * sizeof *previous);
    uint32_t *chain = memory_alloc(graph_source(graph) * sizeof *chain);
    json_t *path = json_put_object(result, "path");
    bool ok = retained != NULL && previous != NULL && chain != NULL && path != NULL;
    if (ok) {
        search(graph, goal, previous, chain);
        size_t length = 1;
        for (chain[0] = goal; previous[chain[length - 1]] != chain[length - 1] + 1; length++) {
            chain[length] = previous[chain[length - 1]] - 1;
        }
        json_put_address(path, "address", address);
        json_put_flag(path, "leaked", graph->reach.items[goal] != REACH_LIVE);
        if (graph->reach.items[goal] == REACH_LIVE) {
            length--;
            put_root(graph, chain[length], chain[length - 1], path);
        }
        put_steps(graph, chain, length, retained, path);
    }
    memory_free(retained);
    memory_free(previous);
    memory_free(chain);
    return ok || error_no_memory(err);
}

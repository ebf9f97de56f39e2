/* Lengauer and Tarjan's algorithm with path compression: O(edges log nodes), and no recursion.
 *
 * The shorter Semi-NCA is quadratic on a common shape, a list whose payloads an index also holds.
 * Past search(), nodes go by their depth-first numbers.
 */
#include "cli/graph/parts.h"
#include "cli/memory/huge_pages.h"

struct solver {
    const struct graph *graph;
    uint32_t count;
    uint32_t *node;
    uint32_t *number;   /* by node; 0 until it is reached */
    uint32_t *ancestor; /* at first the parent */
    uint32_t *semi;
    /* Only edges from a later to an earlier node are kept: the others give `semi` at once. */
    uint32_t *first_source;
    uint32_t *sources;
    uint32_t *label;
    uint32_t *bucket;    /* the first of the nodes whose semidominator this is, or 0 */
    uint32_t *dominator; /* at first the next in the same bucket */
};

static uint32_t *new_numbers(size_t count)
{
    return huge_pages_alloc(count, sizeof(uint32_t));
}

static void search(struct solver *solver)
{
    const struct graph *graph = solver->graph;
    uint32_t *next_edge = solver->semi;
    solver->node[0] = graph_source(graph);
    next_edge[0] = graph->first_edge.items[solver->node[0]];
    solver->count = 1;
    for (uint32_t at = 0;;) {
        if (next_edge[at] == graph->first_edge.items[solver->node[at] + 1]) {
            if (at == 0) {
                return;
            }
            at = solver->ancestor[at];
            continue;
        }
        uint32_t target = graph->edges.items[next_edge[at]++];
        if ((target & EDGE_BORROWED) == 0 && solver->number[target] == 0) {
            solver->ancestor[solver->count] = at;
            at = solver->count++;
            solver->number[target] = at;
            solver->node[at] = target;
            next_edge[at] = graph->first_edge.items[target];
        }
    }
}

/* Counts each node's later sources or, once there is room for them, stores them. */
static void reverse_edges(struct solver *solver)
{
    const struct graph *graph = solver->graph;
    for (uint32_t node = 0; node < graph_source(graph); node++) {
        uint32_t from = solver->number[node];
        for (uint32_t edge = graph->first_edge.items[node];
             from != 0 && edge < graph->first_edge.items[node + 1]; edge++) {
            uint32_t target = graph->edges.items[edge];
            if ((target & EDGE_BORROWED) != 0) {
                continue;
            }
            uint32_t to = solver->number[target];
            if (from > to && solver->sources != NULL) {
                solver->sources[--solver->first_source[to]] = from;
            } else if (from > to) {
                solver->first_source[to]++;
            } else if (solver->sources == NULL && from < solver->semi[to]) {
                solver->semi[to] = from;
            }
        }
    }
}

static bool find_sources(struct solver *solver)
{
    for (uint32_t at = 0; at < solver->count; at++) {
        solver->semi[at] = solver->ancestor[at];
    }
    reverse_edges(solver);
    for (uint32_t at = 1; at <= solver->count; at++) {
        solver->first_source[at] += solver->first_source[at - 1];
    }
    solver->sources = new_numbers(solver->first_source[solver->count]);
    if (solver->sources != NULL) {
        reverse_edges(solver);
    }
    return solver->sources != NULL;
}

/* The node of least semidominator among `start` and its ancestors after `limit`. The way back
 * down is kept by turning the links round. */
static uint32_t evaluate(struct solver *solver, uint32_t start, uint32_t limit)
{
    uint32_t *ancestor = solver->ancestor;
    uint32_t *label = solver->label;
    uint32_t at = start;
    uint32_t below = 0;
    while (ancestor[at] > limit) {
        uint32_t above = ancestor[at];
        ancestor[at] = below;
        below = at;
        at = above;
    }
    while (below != 0) {
        uint32_t next = ancestor[below];
        if (solver->semi[label[at]] < solver->semi[label[below]]) {
            label[below] = label[at];
        }
        ancestor[below] = ancestor[at];
        at = below;
        below = next;
    }
    return label[start];
}

static void empty_bucket(struct solver *solver, uint32_t owner)
{
    for (uint32_t at = solver->bucket[owner], next = 0; at != 0; at = next) {
        next = solver->dominator[at];
        uint32_t least = evaluate(solver, at, owner);
        solver->dominator[at] = solver->semi[least] < owner ? least : owner;
    }
}

static void solve(struct solver *solver)
{
    uint32_t *semi = solver->semi;
    for (uint32_t at = solver->count - 1; at > 0; at--) {
        empty_bucket(solver, at);
        for (uint32_t i = solver->first_source[at]; i < solver->first_source[at + 1]; i++) {
            uint32_t offered = semi[evaluate(solver, solver->sources[i], at)];
            semi[at] = offered < semi[at] ? offered : semi[at];
        }
        solver->label[at] = at;
        if (semi[at] == solver->ancestor[at]) {
            solver->dominator[at] = semi[at];
        } else {
            solver->dominator[at] = solver->bucket[semi[at]];
            solver->bucket[semi[at]] = at;
        }
    }
    empty_bucket(solver, 0);
    for (uint32_t at = 1; at < solver->count; at++) {
        if (solver->dominator[at] != semi[at]) {
            solver->dominator[at] = solver->dominator[solver->dominator[at]];
        }
    }
}

bool dominators_compute(struct graph *graph)
{
    if (graph->dominators.count > 0) {
        return true;
    }
    size_t room = (size_t)graph_source(graph) + 2;
    struct solver solver = {.graph = graph};
    uint32_t **arrays[] = {&solver.node,  &solver.number, &solver.ancestor,  &solver.semi,
                           &solver.label, &solver.bucket, &solver.dominator, &solver.first_source};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(arrays); i++) {
        *arrays[i] = new_numbers(room);
        ok = *arrays[i] != NULL;
    }
    if (ok) {
        search(&solver);
        ok = find_sources(&solver);
    }
    if (ok) {
        memory_free(solver.number);
        solver.number = NULL;
        solve(&solver);
        graph->dominators = (struct dominators){solver.count, solver.node, solver.dominator};
        solver.node = solver.dominator = NULL;
    }
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        memory_free(*arrays[i]);
    }
    memory_free(solver.sources);
    return ok;
}

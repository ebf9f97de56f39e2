/* Finds each block's top: the one of its dominators that only the source dominates. That is a
 * holder, or the topmost block of a shared part. The lists of holders need no more of the tree.
 *
 * Take any spanning tree, cut it above each node that is known to be a top, and label each node
 * with the root of its piece. If an edge leads from one piece into another, its target is a top
 * too: a dominator of the target would lie above it in its own piece, and the edge goes round that.
 * Once such edges lead only to tops, each piece is entered at its root alone, so the labels are
 * right. Suurballe and Tarjan split a tree in the same way to find pairs of disjoint paths.
 *
 * roots.c leaves the first labels: the holder that reached each block first. Most heaps are nearly
 * done with that. What lies below the first tops is shared, and gets a breadth-first tree; rounds
 * of cutting and labelling follow. No edge skips a level of such a tree, so an edge from a top that
 * does not lead to its child leaves its piece. That settles a doubly linked list in one round.
 * Some shapes still need a round for every few blocks. After a linear amount of work, the whole
 * dominator tree gives the answer instead.
 */
#include "cli/graph/queue.h"
#include "cli/memory/huge_pages.h"

enum {
    /* The rounds may read the graph this many times over, which takes about as long as the tree. */
    MOST_PASSES = 12,
    /* If one block in so many is to be read, it is faster to read all in the order of memory. */
    SWEPT_SHARE = 8,
    LABEL_LEAD = 16,
};

struct splitter {
    struct graph *graph;
    uint32_t *parents;   /* of each shared block; a top is its own */
    struct queue shared; /* the shared blocks, parents first; the tops drop out as they are found */
    struct queue found;  /* the tops whose edges are still to be looked at */
    uint64_t work;
};

static void add_top(struct splitter *splitter, uint32_t block)
{
    if (splitter->parents[block] != block) {
        splitter->parents[block] = block;
        queue_push(&splitter->found, block);
    }
}

/* Tops are only noted here. New labels would make edges within a piece seem to leave it. */
static inline void cut_at_edges(struct splitter *splitter, uint32_t node, uint32_t label,
                                uint32_t lookahead_end)
{
    const struct graph *graph = splitter->graph;
    const uint32_t *first = &graph->first_edge.items[node];
    for (uint32_t edge = first[0], end = first[1]; edge < end; edge++) {
        uint32_t target = edge_follow(graph, edge, lookahead_end, graph->tops);
        if ((target & EDGE_BORROWED) == 0 && graph->tops[target] != label &&
            graph->tops[target] != target) {
            add_top(splitter, target);
        }
    }
}

static void cut_everywhere(struct splitter *splitter)
{
    const struct graph *graph = splitter->graph;
    uint32_t end = graph->first_edge.items[graph_source(graph)];
    for (uint32_t node = 0; node < graph_source(graph); node++) {
        uint32_t label = node < graph_blocks(graph) ? graph->tops[node] : node;
        if (label != NO_NODE) {
            cut_at_edges(splitter, node, label, end);
        }
    }
}

static void cut_among_shared(struct splitter *splitter)
{
    const struct graph *graph = splitter->graph;
    if (splitter->shared.nodes.count > graph_blocks(graph) / SWEPT_SHARE) {
        cut_everywhere(splitter);
        splitter->work += graph_blocks(graph) + graph->edges.count;
        return;
    }
    for (splitter->shared.next = 0; queue_length(&splitter->shared) > 0;) {
        uint32_t block = queue_take(&splitter->shared, graph, graph->tops);
        const uint32_t *first = &graph->first_edge.items[block];
        cut_at_edges(splitter, block, graph->tops[block], first[1]);
        splitter->work += 1 + first[1] - first[0];
    }
}

/* Grows the tree of shared blocks from the first tops. */
static void grow_tree(struct splitter *splitter)
{
    struct graph *graph = splitter->graph;
    struct queue *queue = &splitter->shared;
    *queue = splitter->found;
    splitter->found = (struct queue){0};
    queue->keeps_all = true;
    for (size_t i = 0; i < queue->nodes.count; i++) {
        graph->tops[queue->nodes.items[i]] = queue->nodes.items[i];
    }
    while (queue_length(queue) > 0) {
        uint32_t block = queue_take(queue, graph, graph->tops);
        const uint32_t *first = &graph->first_edge.items[block];
        for (uint32_t edge = first[0], end = first[1]; edge < end; edge++) {
            uint32_t target = edge_follow(graph, edge, end, graph->tops);
            if ((target & EDGE_BORROWED) == 0 && graph->tops[target] >= graph_blocks(graph)) {
                graph->tops[target] = graph->tops[block];
                splitter->parents[target] = block;
                queue_push(queue, target);
            }
        }
    }
}

static void cut_below_new_tops(struct splitter *splitter)
{
    const struct graph *graph = splitter->graph;
    while (queue_length(&splitter->found) > 0) {
        uint32_t top = queue_take(&splitter->found, graph, splitter->parents);
        const uint32_t *first = &graph->first_edge.items[top];
        for (uint32_t edge = first[0], end = first[1]; edge < end; edge++) {
            uint32_t target = edge_follow(graph, edge, end, splitter->parents);
            if ((target & EDGE_BORROWED) == 0 && splitter->parents[target] != top) {
                add_top(splitter, target);
            }
        }
    }
}

static void relabel(struct splitter *splitter)
{
    uint32_t *tops = splitter->graph->tops;
    const uint32_t *parents = splitter->parents;
    uint32_t *blocks = splitter->shared.nodes.items;
    size_t count = splitter->shared.nodes.count;
    const size_t lead = LABEL_LEAD;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 2 * lead < count) {
            __builtin_prefetch(&parents[blocks[i + 2 * lead]]);
            __builtin_prefetch(&tops[blocks[i + 2 * lead]]);
            __builtin_prefetch(&tops[parents[blocks[i + lead]]]);
        }
        uint32_t block = blocks[i];
        bool is_top = parents[block] == block;
        tops[block] = is_top ? block : tops[parents[block]];
        blocks[kept] = block;
        kept += is_top ? 0 : 1;
    }
    splitter->shared.nodes.count = kept;
}

static bool has_failed(const struct splitter *splitter)
{
    return splitter->shared.failed || splitter->found.failed;
}

/* Returns whether the labels have settled. */
static bool split(struct splitter *splitter)
{
    const struct graph *graph = splitter->graph;
    /* Zeroed memory would make the first block its own parent. */
    splitter->parents[0] = NO_NODE;
    cut_everywhere(splitter);
    if (queue_length(&splitter->found) == 0) {
        return true;
    }
    grow_tree(splitter);
    cut_everywhere(splitter);
    uint64_t most_work = MOST_PASSES * (graph_blocks(graph) + (uint64_t)graph->edges.count);
    while (queue_length(&splitter->found) > 0 && splitter->work < most_work &&
           !has_failed(splitter)) {
        cut_below_new_tops(splitter);
        relabel(splitter);
        cut_among_shared(splitter);
    }
    return queue_length(&splitter->found) == 0;
}

static bool read_off_tree(struct graph *graph)
{
    const struct dominators *tree = &graph->dominators;
    if (!dominators_compute(graph)) {
        return false;
    }
    for (uint32_t at = 1; at < tree->count; at++) {
        uint32_t node = tree->node[at];
        uint32_t above = tree->node[tree->dominator[at]];
        if (above < graph_blocks(graph)) {
            graph->tops[node] = graph->tops[above];
        } else if (node < graph_blocks(graph)) {
            graph->tops[node] = above == graph_source(graph) ? node : above;
        }
    }
    return true;
}

bool tops_compute(struct graph *graph)
{
    if (graph->has_tops) {
        return true;
    }
    /* Only the parents of shared blocks are touched, and so take memory. */
    struct splitter splitter = {
        .graph = graph,
        .parents = huge_pages_alloc((size_t)graph_blocks(graph) + 1, sizeof(uint32_t))};
    bool has_settled = splitter.parents != NULL && split(&splitter);
    bool ok = splitter.parents != NULL && !has_failed(&splitter);
    memory_free(splitter.parents);
    ARRAY_FREE(&splitter.shared.nodes);
    ARRAY_FREE(&splitter.found.nodes);
    graph->has_tops = ok && (has_settled || read_off_tree(graph));
    return graph->has_tops;
}

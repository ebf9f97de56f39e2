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
 * done with that. What lies below the first tops is shared, and gets a tree of its own. Each round
 * then labels the pieces that were cut off in the last, and looks at the edges out of them and into
 * them. The tree is breadth-first and so shallow, and few blocks are labelled often. Some shapes
 * still have one long piece cut again and again; after a linear amount of work, the whole dominator
 * tree gives the answer instead.
 */
#include "cli/graph/queue.h"
#include "cli/memory/huge_pages.h"

enum {
    /* The rounds may read the graph this many times over, which takes about as long as the tree. */
    MAX_PASSES = 5
};

/* An edge within a piece that is not one of the tree's. */
struct side_edge {
    uint32_t from;
    uint32_t next; /* the next one into the same block, plus one */
};

struct splitter {
    struct graph *graph;
    uint32_t *parents;    /* of each shared block; a top is its own */
    uint32_t *first_side; /* the first side edge into each shared block, plus one */
    ARRAY(struct side_edge) side_edges;
    struct queue found;  /* the tops whose pieces are still to be labelled */
    struct queue pieces; /* the blocks that are labelled in this round */
    uint64_t work;
    bool failed;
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

static void begin_round(struct splitter *splitter)
{
    ARRAY_FREE(&splitter->pieces.nodes);
    splitter->failed |= splitter->pieces.failed;
    splitter->pieces = splitter->found;
    splitter->pieces.keeps_all = true;
    splitter->found = (struct queue){0};
    for (size_t i = 0; i < splitter->pieces.nodes.count; i++) {
        uint32_t top = splitter->pieces.nodes.items[i];
        splitter->graph->tops[top] = top;
    }
}

static void add_side_edge(struct splitter *splitter, uint32_t from, uint32_t to)
{
    uint32_t last = splitter->first_side[to];
    /* A pool of objects points to another pool many times. */
    if (last != 0 && splitter->side_edges.items[last - 1].from == from) {
        return;
    }
    if (ARRAY_PUSH(&splitter->side_edges, (struct side_edge){from, last})) {
        splitter->first_side[to] = (uint32_t)splitter->side_edges.count;
    } else {
        splitter->failed = true;
    }
}

static inline void grow_along(struct splitter *splitter, uint32_t block, uint32_t target)
{
    uint32_t *tops = splitter->graph->tops;
    if (tops[target] >= graph_blocks(splitter->graph)) {
        tops[target] = tops[block];
        splitter->parents[target] = block;
        queue_push(&splitter->pieces, target);
        return;
    }
    if (tops[target] != tops[block]) {
        add_top(splitter, target);
    } else if (splitter->parents[target] != target && splitter->parents[target] != block) {
        add_side_edge(splitter, block, target);
    }
}

/* Grows the tree of shared blocks from the first tops. */
static void grow_tree(struct splitter *splitter)
{
    const struct graph *graph = splitter->graph;
    begin_round(splitter);
    splitter->pieces.keeps_all = false;
    while (queue_length(&splitter->pieces) > 0) {
        uint32_t block = queue_take(&splitter->pieces, graph, graph->tops);
        const uint32_t *first = &graph->first_edge.items[block];
        for (uint32_t edge = first[0], end = first[1]; edge < end; edge++) {
            uint32_t target = edge_follow(graph, edge, end, graph->tops);
            if ((target & EDGE_BORROWED) == 0) {
                grow_along(splitter, block, target);
            }
        }
    }
}

static void label_pieces(struct splitter *splitter)
{
    const struct graph *graph = splitter->graph;
    while (queue_length(&splitter->pieces) > 0) {
        uint32_t block = queue_take(&splitter->pieces, graph, splitter->parents);
        const uint32_t *first = &graph->first_edge.items[block];
        for (uint32_t edge = first[0], end = first[1]; edge < end; edge++) {
            uint32_t target = edge_follow(graph, edge, end, splitter->parents);
            /* A block may point to its child more than once. */
            if ((target & EDGE_BORROWED) == 0 && splitter->parents[target] == block &&
                graph->tops[target] != graph->tops[block]) {
                graph->tops[target] = graph->tops[block];
                queue_push(&splitter->pieces, target);
            }
        }
        splitter->work += 1 + first[1] - first[0];
    }
}

static void cut_at_side_edges(struct splitter *splitter, uint32_t block)
{
    const uint32_t *tops = splitter->graph->tops;
    for (uint32_t side = splitter->first_side[block];
         side != 0 && splitter->parents[block] != block; splitter->work++) {
        const struct side_edge *edge = &splitter->side_edges.items[side - 1];
        if (tops[edge->from] != tops[block]) {
            add_top(splitter, block);
        }
        side = edge->next;
    }
}

static void cut_around_pieces(struct splitter *splitter)
{
    const struct graph *graph = splitter->graph;
    struct queue *pieces = &splitter->pieces;
    for (pieces->next = 0; queue_length(pieces) > 0;) {
        uint32_t block = queue_take(pieces, graph, graph->tops);
        cut_at_edges(splitter, block, graph->tops[block], graph->first_edge.items[block + 1]);
    }
    for (size_t i = 0; i < pieces->nodes.count; i++) {
        cut_at_side_edges(splitter, pieces->nodes.items[i]);
    }
}

static bool has_failed(const struct splitter *splitter)
{
    return splitter->failed || splitter->pieces.failed || splitter->found.failed;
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
    uint64_t max_work = MAX_PASSES * (graph_blocks(graph) + (uint64_t)graph->edges.count);
    while (queue_length(&splitter->found) > 0 && splitter->work < max_work &&
           !has_failed(splitter)) {
        begin_round(splitter);
        label_pieces(splitter);
        cut_around_pieces(splitter);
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
    if (graph->has_tops || graph->tops == NULL) {
        return graph->has_tops;
    }
    /* Only the entries of shared blocks are touched, and so take memory. */
    size_t room = (size_t)graph_blocks(graph) + 1;
    struct splitter splitter = {.graph = graph,
                                .parents = huge_pages_alloc(room, sizeof(uint32_t)),
                                .first_side = huge_pages_alloc(room, sizeof(uint32_t))};
    splitter.failed = splitter.parents == NULL || splitter.first_side == NULL;
    bool has_settled = !splitter.failed && split(&splitter);
    bool ok = !has_failed(&splitter);
    memory_free(splitter.parents);
    memory_free(splitter.first_side);
    ARRAY_FREE(&splitter.side_edges);
    ARRAY_FREE(&splitter.pieces.nodes);
    ARRAY_FREE(&splitter.found.nodes);
    graph->has_tops = ok && (has_settled || read_off_tree(graph));
    return graph->has_tops;
}

/* The blocks that a breadth-first search has yet to visit. A queue starts zeroed.
 *
 * A depth-first search learns its next node only when the last one has come from memory. A queue
 * knows its next nodes early, and has their edges and their targets' marks fetched meanwhile.
 */
#pragma once

#include "cli/graph/parts.h"

enum {
    /* Each of the three reads that a visit takes is started this many nodes before the next. */
    QUEUE_LEAD = 8,
    /* The marks of a node's first targets are fetched by the queue, and the rest by its visit. */
    EDGE_LEAD = 16,
    QUEUE_KEPT_NODES = 1024,
};

struct queue {
    ARRAY(uint32_t) nodes;
    size_t next;
    bool keeps_all; /* whether the nodes that were taken stay in `nodes` */
    bool failed;    /* memory ran out, and a node was dropped */
};

static inline void queue_push(struct queue *queue, uint32_t node)
{
    if (!ARRAY_PUSH(&queue->nodes, node)) {
        queue->failed = true;
    }
}

static inline size_t queue_length(const struct queue *queue)
{
    return queue->nodes.count - queue->next;
}

/* Returns the target of `edge`, with its flag. The edges before `end` are to be read next, and
 * `marks` has something for each of their targets. */
static inline uint32_t edge_follow(const struct graph *graph, uint32_t edge, uint32_t end,
                                   const uint32_t *marks)
{
    if (end - edge > EDGE_LEAD) {
        __builtin_prefetch(&marks[graph->edges.items[edge + EDGE_LEAD] & ~EDGE_BORROWED]);
    }
    return graph->edges.items[edge];
}

static inline void queue_drop_taken(struct queue *queue)
{
    if (queue->next >= QUEUE_KEPT_NODES && queue->next >= queue->nodes.count / 4 &&
        !queue->keeps_all) {
        queue->nodes.count -= queue->next;
        memmove(queue->nodes.items, &queue->nodes.items[queue->next],
                queue->nodes.count * sizeof *queue->nodes.items);
        queue->next = 0;
    }
}

/* Takes the first block of a queue that has one. The visit reads `marks` for it and its targets. */
static inline uint32_t queue_take(struct queue *queue, const struct graph *graph,
                                  const uint32_t *marks)
{
    queue_drop_taken(queue);
    const uint32_t *ahead = &queue->nodes.items[queue->next];
    const uint32_t *first_edge = graph->first_edge.items;
    const size_t lead = QUEUE_LEAD;
    if (queue_length(queue) > 3 * lead) {
        __builtin_prefetch(&first_edge[ahead[3 * lead]]);
        __builtin_prefetch(&graph->edges.items[first_edge[ahead[2 * lead]]]);
        __builtin_prefetch(&marks[ahead[lead]]);
        const uint32_t *first = &first_edge[ahead[lead]];
        uint32_t end = (uint32_t)min_u64(first[1], (uint64_t)first[0] + EDGE_LEAD);
        for (uint32_t edge = first[0]; edge < end; edge++) {
            __builtin_prefetch(&marks[graph->edges.items[edge] & ~EDGE_BORROWED]);
        }
    }
    queue->next++;
    return *ahead;
}

/* Searches the shared blocks from each holder in turn. A block lets only the first few holders
 * pass, so all the searches together take linear time. */
#include "cli/graph/sharers.h"

#include "cli/graph/queue.h"
#include "cli/memory/huge_pages.h"

enum {
    LISTED_SHARERS = 3,
    COUNT_BITS = 3,
    COUNT_MASK = (1 << COUNT_BITS) - 1,
};

typedef ARRAY(uint32_t) block_list;

struct sharing {
    const struct graph *graph;
    const struct accounts *accounts;
    json_t *const *entries;
    /* By holder, the shared blocks to which it points, or a block that it retains does. */
    block_list *entrances;
    /* By block, the last holder that passed, plus one, and in the low bits how many have. */
    uint32_t *visits;
    struct queue queue;
    struct sums weights; /* by account and holder */
};

static bool find_entrances(struct sharing *sharing)
{
    const struct graph *graph = sharing->graph;
    uint32_t blocks = graph_blocks(graph);
    uint32_t end = graph->first_edge.items[graph_source(graph)];
    for (uint32_t node = 0; node < graph_source(graph); node++) {
        uint32_t top = node < blocks ? graph->tops[node] : node;
        if (top < blocks || top == NO_NODE) {
            continue;
        }
        const uint32_t *first = &graph->first_edge.items[node];
        for (uint32_t edge = first[0]; edge < first[1]; edge++) {
            uint32_t target = edge_follow(graph, edge, end, graph->tops);
            if ((target & EDGE_BORROWED) == 0 && graph->tops[target] < blocks &&
                !ARRAY_PUSH(&sharing->entrances[top - blocks], target)) {
                return false;
            }
        }
    }
    return true;
}

static inline void enter(struct sharing *sharing, uint32_t block, uint32_t holder)
{
    uint32_t visit = sharing->visits[block];
    if (visit >> COUNT_BITS != holder + 1 && (visit & COUNT_MASK) <= LISTED_SHARERS) {
        sharing->visits[block] = (holder + 1) << COUNT_BITS | ((visit & COUNT_MASK) + 1);
        queue_push(&sharing->queue, block);
    }
}

/* The sharers are ranked by how much they reach, and each block weighs at least a KiB. */
static bool weigh(struct sharing *sharing, uint32_t block, uint32_t holder)
{
    uint32_t account = accounts_of(sharing->accounts, sharing->graph, block);
    if (sharing->entries[account] == NULL) {
        return true;
    }
    struct sum *weight = sums_find(&sharing->weights, account, holder);
    if (weight != NULL) {
        weight->bytes += align_up(graph_shape(sharing->graph, block)->size, KIB);
    }
    return weight != NULL;
}

static bool search_from(struct sharing *sharing, uint32_t holder)
{
    const struct graph *graph = sharing->graph;
    struct queue *queue = &sharing->queue;
    for (size_t i = 0; i < sharing->entrances[holder].count; i++) {
        enter(sharing, sharing->entrances[holder].items[i], holder);
    }
    queue->keeps_all = true;
    while (queue_length(queue) > 0) {
        const uint32_t *first = &graph->first_edge.items[queue_take(queue, graph, sharing->visits)];
        for (uint32_t edge = first[0], end = first[1]; edge < end; edge++) {
            uint32_t target = edge_follow(graph, edge, end, sharing->visits);
            if ((target & EDGE_BORROWED) == 0) {
                enter(sharing, target, holder);
            }
        }
    }
    bool ok = !queue->failed;
    for (size_t i = 0; ok && i < queue->nodes.count; i++) {
        if (i + EDGE_LEAD < queue->nodes.count) {
            __builtin_prefetch(&graph->tops[queue->nodes.items[i + EDGE_LEAD]]);
        }
        ok = weigh(sharing, queue->nodes.items[i], holder);
    }
    queue->nodes.count = queue->next = 0;
    return ok;
}

static void list_sharers(struct sharing *sharing)
{
    const struct graph *graph = sharing->graph;
    sums_sort(&sharing->weights);
    for (size_t i = 0; i < sharing->weights.list.count; i++) {
        const struct sum *weight = &sharing->weights.list.items[i];
        json_t *entry = sharing->entries[weight->owner];
        json_t *held_by = json_object_get(entry, "held_by");
        if (json_array_size(held_by) < LISTED_SHARERS) {
            holder_describe(graph, &graph->holders.items[weight->item], json_push_object(held_by));
        } else {
            json_put_flag(entry, "held_by_others", true);
        }
    }
}

bool sharers_put(const struct graph *graph, const struct accounts *accounts, json_t *const *entries)
{
    struct sharing sharing = {.graph = graph,
                              .accounts = accounts,
                              .entries = entries,
                              .entrances = memory_alloc(graph->holders.count * sizeof(block_list)),
                              .visits = huge_pages_alloc(graph_blocks(graph), sizeof(uint32_t))};
    bool ok = sharing.entrances != NULL && sharing.visits != NULL && find_entrances(&sharing);
    for (uint32_t holder = 0; sharing.entrances != NULL && holder < graph->holders.count;
         holder++) {
        ok = ok && search_from(&sharing, holder);
        ARRAY_FREE(&sharing.entrances[holder]);
    }
    list_sharers(&sharing);
    memory_free(sharing.entrances);
    memory_free(sharing.visits);
    ARRAY_FREE(&sharing.queue.nodes);
    sums_free(&sharing.weights);
    return ok;
}

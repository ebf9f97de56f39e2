/* Gathers a catalog's roots into holders, and finds what they reach.
 *
 * Globals and mappings go first. A thread that points into what they reach only borrows it: were
 * its pointers to count, any stale register would take a container away from its global.
 */
#include "cli/graph/queue.h"
#include "cli/memory/huge_pages.h"
#include "cli/symbols/unnamed.h"

enum {
    /* The pointers in a container's header lie no further apart than this. */
    HEADER_GAP_BYTES = 64,
    /* This many leaks are searched from at once, which lets the queue fetch ahead. */
    LEAK_BATCH = 256,
};

/* A block's mark is the number of the first root to reach it, plus one, and plus MARK_OF_THREADS if
 * that root is a thread's. The other blocks get one of the last two marks. */
#define MARK_OF_THREADS (UINT32_C(1) << 31)
#define MARK_OF_ORPHAN (UINT32_MAX - 1)
#define MARK_OF_LEAK UINT32_MAX

struct holder_member {
    uint64_t key;   /* its holder, then its number in the catalog */
    uint64_t shift; /* from the start of the holder to that of this root */
};

struct gatherer {
    struct graph *graph;
    const struct heap_catalog *catalog;
    const uint32_t *targets; /* for each of the catalog's pointers */
    uint32_t *marks;
    uint32_t *holder_of; /* by root */
    struct queue queue;
    ARRAY(struct holder_member) members;
    struct id_map holder_by_key;
    ARRAY(uint32_t) orphans;
};

/* What a search does with the blocks that it finds. */
struct flood {
    uint32_t mark;
    uint32_t min_own_mark; /* an edge to a block with a lower mark only borrows it */
    uint32_t min_neighbour_mark;
    bool met_neighbour; /* whether it found a mark from `min_neighbour_mark` up, other than its own
                         */
};

/* Returns the block's mark. */
static inline uint32_t visit(struct gatherer *gatherer, struct flood *flood, uint32_t block)
{
    uint32_t mark = gatherer->marks[block];
    if (mark == 0) {
        gatherer->marks[block] = flood->mark;
        queue_push(&gatherer->queue, block);
        return flood->mark;
    }
    flood->met_neighbour |= mark >= flood->min_neighbour_mark && mark < flood->mark;
    return mark;
}

/* Marks all that the blocks in the queue reach, and that has no mark yet. */
static void drain(struct gatherer *gatherer, struct flood *flood)
{
    struct graph *graph = gatherer->graph;
    while (queue_length(&gatherer->queue) > 0) {
        uint32_t block = queue_take(&gatherer->queue, graph, gatherer->marks);
        const uint32_t *first = &graph->first_edge.items[block];
        for (uint32_t edge = first[0], end = first[1]; edge < end; edge++) {
            uint32_t target = edge_follow(graph, edge, end, gatherer->marks);
            if (visit(gatherer, flood, target) < flood->min_own_mark) {
                graph->edges.items[edge] |= EDGE_BORROWED;
            }
        }
    }
}

static void flood_root(struct gatherer *gatherer, const struct heap_root *root, struct flood *flood)
{
    for (size_t i = 0; i < root->pointer_count; i++) {
        visit(gatherer, flood, gatherer->targets[root->first_pointer + i]);
    }
    drain(gatherer, flood);
}

/* Makes root `number` a part of the holder that `identity` stands for among those of its kind. */
static bool add_to_holder(struct gatherer *gatherer, size_t number, struct holder holder,
                          uint32_t identity, uint64_t shift)
{
    struct graph *graph = gatherer->graph;
    uint64_t *position =
        id_map_slot(&gatherer->holder_by_key, (uint64_t)(holder.kind + 1) << 32 | identity);
    if (position == NULL || holder.name == NO_NODE ||
        (*position == 0 && !ARRAY_PUSH(&graph->holders, holder))) {
        return false;
    }
    *position = *position != 0 ? *position : graph->holders.count;
    gatherer->holder_of[number] = (uint32_t)(*position - 1);
    return ARRAY_PUSH(&gatherer->members,
                      (struct holder_member){(*position - 1) << 32 | number, shift});
}

static bool follows_closely(const struct heap_root *before, const struct heap_root *root)
{
    uint64_t gap = 0;
    return before->kind == ROOT_GLOBAL && unnamed_distance(before->name, root->name, &gap) &&
           gap <= HEADER_GAP_BYTES;
}

/* Without symbols, each pointer of a std::map's header is a root of its own, and none would
 * retain the map. So neighbours that reach the same blocks are taken for one variable. */
static bool gather_variables(struct gatherer *gatherer, enum root_kind kind)
{
    const struct heap_root *roots = gatherer->catalog->roots.items;
    size_t first_root = 0;
    for (size_t i = 0; i < gatherer->catalog->roots.count; i++) {
        if (roots[i].kind != kind) {
            continue;
        }
        struct flood flood = {.mark = (uint32_t)i + 1,
                              .min_neighbour_mark = (uint32_t)first_root + 1};
        flood_root(gatherer, &roots[i], &flood);
        uint64_t shift = 0;
        if (!flood.met_neighbour || kind != ROOT_GLOBAL ||
            !follows_closely(&roots[i - 1], &roots[i]) ||
            !unnamed_distance(roots[first_root].name, roots[i].name, &shift)) {
            first_root = i;
        }
        struct holder holder = {kind == ROOT_GLOBAL ? HOLDER_GLOBAL : HOLDER_MAPPING,
                                graph_name_variable(gatherer->graph, roots[first_root].name), 0};
        if (!add_to_holder(gatherer, i, holder, holder.name, shift)) {
            return false;
        }
    }
    return true;
}

static bool gather_threads(struct gatherer *gatherer)
{
    for (size_t i = 0; i < gatherer->catalog->roots.count; i++) {
        const struct heap_root *root = &gatherer->catalog->roots.items[i];
        if (!heap_is_of_thread(root->kind)) {
            continue;
        }
        const struct heap_thread *thread = &gatherer->catalog->threads.items[root->thread];
        struct holder holder = {HOLDER_THREAD, graph_name(gatherer->graph, thread->name),
                                thread->tid};
        struct flood flood = {.mark = MARK_OF_THREADS + (uint32_t)i + 1,
                              .min_own_mark = MARK_OF_THREADS};
        flood_root(gatherer, root, &flood);
        if (!add_to_holder(gatherer, i, holder, root->thread, 0)) {
            return false;
        }
    }
    return true;
}

static void flood_leaks(struct gatherer *gatherer)
{
    const struct graph *graph = gatherer->graph;
    struct flood flood = {.mark = MARK_OF_LEAK, .min_own_mark = MARK_OF_LEAK};
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        if (graph->reach.items[block] == REACH_LEAKED) {
            visit(gatherer, &flood, block);
        }
        if (queue_length(&gatherer->queue) >= LEAK_BATCH) {
            drain(gatherer, &flood);
        }
    }
    drain(gatherer, &flood);
}

/* Shared memory can change while a snapshot reads it. A block may thus have been found live by a
 * pointer that is gone when the roots are written; such an orphan is no leak. */
static bool find_orphans(struct gatherer *gatherer)
{
    struct graph *graph = gatherer->graph;
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        if (gatherer->marks[block] != 0) {
            continue;
        }
        if (!ARRAY_PUSH(&gatherer->orphans, block)) {
            return false;
        }
        gatherer->marks[block] = MARK_OF_ORPHAN;
        const uint32_t *first = &graph->first_edge.items[block];
        for (uint32_t edge = first[0]; edge < first[1]; edge++) {
            graph->edges.items[edge] |= EDGE_BORROWED;
        }
    }
    return true;
}

/* Settles each block's reach, and turns its mark into the node of the holder that made it. */
static void settle_blocks(struct gatherer *gatherer)
{
    struct graph *graph = gatherer->graph;
    uint32_t blocks = graph_blocks(graph);
    uint32_t *marks = gatherer->marks;
    uint8_t *reach = graph->reach.items;
    for (uint32_t block = 0; block < blocks; block++) {
        if (marks[block] == MARK_OF_LEAK) {
            reach[block] = reach[block] == REACH_LEAKED ? REACH_LEAKED : REACH_LEAKED_INDIRECTLY;
            marks[block] = NO_NODE;
            continue;
        }
        reach[block] = REACH_LIVE;
        /* The orphans' holder is the last. */
        marks[block] = marks[block] == MARK_OF_ORPHAN
                           ? graph_source(graph) - 1
                           : blocks + gatherer->holder_of[marks[block] % MARK_OF_THREADS - 1];
    }
}

const char *roots_place_name(enum root_kind kind)
{
    if (kind == ROOT_REGISTERS) {
        return "registers";
    }
    return kind == ROOT_TLS ? "thread-local storage" : "stack";
}

static uint32_t place_of(struct gatherer *gatherer, const struct heap_root *root)
{
    if (!heap_is_of_thread(root->kind)) {
        return NO_NODE;
    }
    if (root->is_variable) {
        return graph_name(gatherer->graph, root->name);
    }
    const struct heap_thread *thread = &gatherer->catalog->threads.items[root->thread];
    bool is_frame = root->kind == ROOT_FRAME && root->frame < thread->frames.count;
    return graph_name(gatherer->graph, is_frame ? thread->frames.items[root->frame].name
                                                : roots_place_name(root->kind));
}

static bool add_member_edges(struct gatherer *gatherer, struct holder_member member)
{
    struct graph *graph = gatherer->graph;
    const struct heap_root *root = &gatherer->catalog->roots.items[(uint32_t)member.key];
    bool of_thread = graph->holders.items[member.key >> 32].kind == HOLDER_THREAD;
    struct origin origin = {.place = place_of(gatherer, root)};
    for (size_t i = 0; i < root->pointer_count; i++) {
        uint32_t target = gatherer->targets[root->first_pointer + i];
        uint64_t offset = gatherer->catalog->pointers.items[root->first_pointer + i].offset;
        origin.offset = root->kind == ROOT_GLOBAL && offset != FIGURE_UNKNOWN
                            ? member.shift + offset
                            : FIGURE_UNKNOWN;
        if ((!of_thread || gatherer->marks[target] > MARK_OF_THREADS) &&
            (!ARRAY_PUSH(&graph->edges, target) ||
             (graph->keeps_offsets && !ARRAY_PUSH(&graph->origins, origin)))) {
            return false;
        }
    }
    return true;
}

static bool end_node(struct graph *graph)
{
    return ARRAY_PUSH(&graph->first_edge, (uint32_t)graph->edges.count);
}

static bool add_orphans(struct gatherer *gatherer)
{
    struct graph *graph = gatherer->graph;
    struct holder holder = {HOLDER_MAPPING, graph_name(graph, "memory that was changing"), 0};
    bool ok = holder.name != NO_NODE && ARRAY_PUSH(&graph->holders, holder);
    for (size_t i = 0; ok && i < gatherer->orphans.count; i++) {
        ok = ARRAY_PUSH(&graph->edges, gatherer->orphans.items[i]) &&
             ARRAY_PUSH(&graph->origins, (struct origin){FIGURE_UNKNOWN, NO_NODE});
    }
    return ok && end_node(graph);
}

static bool add_nodes(struct gatherer *gatherer)
{
    struct graph *graph = gatherer->graph;
    ARRAY_SORT(&gatherer->members, array_compare_keys);
    const struct holder_member *members = gatherer->members.items;
    bool ok = true;
    for (size_t i = 0; ok && i < gatherer->members.count; i++) {
        bool is_last =
            i + 1 == gatherer->members.count || members[i + 1].key >> 32 != members[i].key >> 32;
        ok = add_member_edges(gatherer, members[i]) && (!is_last || end_node(graph));
    }
    ok = ok && (gatherer->orphans.count == 0 || add_orphans(gatherer));
    for (uint32_t node = graph_blocks(graph); ok && node < graph_source(graph); node++) {
        ok = ARRAY_PUSH(&graph->edges, node);
    }
    return ok && end_node(graph);
}

bool roots_attach(struct graph *graph, const struct heap_catalog *catalog, const uint32_t *targets)
{
    graph->tops = huge_pages_alloc(graph_blocks(graph), sizeof *graph->tops);
    struct gatherer gatherer = {.graph = graph,
                                .catalog = catalog,
                                .targets = targets,
                                .marks = graph->tops,
                                .holder_of = memory_alloc(catalog->roots.count * sizeof(uint32_t))};
    bool ok = gatherer.marks != NULL && gatherer.holder_of != NULL &&
              gather_variables(&gatherer, ROOT_GLOBAL) &&
              gather_variables(&gatherer, ROOT_MAPPING) && gather_threads(&gatherer);
    if (ok) {
        flood_leaks(&gatherer);
        ok = !gatherer.queue.failed && find_orphans(&gatherer) && add_nodes(&gatherer);
    }
    if (ok) {
        settle_blocks(&gatherer);
    }
    memory_free(gatherer.holder_of);
    ARRAY_FREE(&gatherer.queue.nodes);
    ARRAY_FREE(&gatherer.members);
    ARRAY_FREE(&gatherer.orphans);
    id_map_free(&gatherer.holder_by_key);
    return ok;
}

void holder_describe(const struct graph *graph, const struct holder *holder, json_t *entry)
{
    static const char *const kinds[] = {[HOLDER_GLOBAL] = "global",
                                        [HOLDER_MAPPING] = "mapping",
                                        [HOLDER_THREAD] = "thread",
                                        [HOLDER_SHARED] = "shared"};
    json_put_text(entry, "name", graph->names.items[holder->name]);
    json_put_text(entry, "kind", kinds[holder->kind]);
    json_put_figure(entry, "tid", holder->tid != 0 ? holder->tid : FIGURE_UNKNOWN);
}

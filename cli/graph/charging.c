/* Charges each block to the first path that reaches it, in a search that takes the pointers that
 * most likely own their targets first.
 *
 * Each pointer has a rank. The search always goes on with the best rank that has pointers waiting,
 * and takes one step along all of them, so within a rank the fewest hops win. The links of a list
 * or a tree cost no hop. So a stale word gets only what nothing better reaches.
 *
 * What waits is the block that holds a pointer, not the pointer, which keeps the queues small.
 */
#include "cli/graph/fit.h"
#include "cli/graph/ranks.h"
#include "cli/memory/huge_pages.h"

/* These stand in place of the owner of a live block that has none yet. The first says that a global
 * or a mapping alone retains the block. */
#define UNCHARGED_OF_VARIABLE (NO_NODE - 2)
#define UNCHARGED (NO_NODE - 1)

struct search {
    struct path_tree *tree;
    struct graph *graph;
    uint32_t *owners;
    struct ranking ranking;
    uint32_t *anchor_owners; /* NO_NODE until an anchor gets one */
    struct queue blocks[RANKS];
    struct queue anchors[RANKS];
    uint32_t waiting; /* a bit for each rank whose queues may not be empty */
};

static inline struct source source_of_block(const struct search *search, uint32_t block)
{
    return (struct source){.owner = search->owners[block],
                           .span = span_of_block(search->graph, block),
                           .block = block};
}

static struct source source_of_anchor(const struct search *search, uint32_t number)
{
    const struct anchor *anchor = &search->graph->anchors.list.items[number];
    return (struct source){search->anchor_owners[number], span_of_anchor(search->graph, anchor),
                           NO_NODE, anchor->kind == ANCHOR_OBJECT, 0};
}

static void prepare(struct search *search)
{
    const struct graph *graph = search->graph;
    uint32_t blocks = graph_blocks(graph);
    for (uint32_t block = 0; block < blocks; block++) {
        uint32_t top = search->owners[block];
        if (top == NO_NODE) {
            continue;
        }
        if (graph_shape(graph, block)->traits == 0) {
            struct source source = source_of_block(search, block);
            ranks_note_links(&search->ranking, &source);
        }
        search->ranking.flags[block] |= top < blocks ? FLAG_SHARED : 0;
        bool is_of_thread =
            top < blocks || graph->holders.items[top - blocks].kind == HOLDER_THREAD;
        search->owners[block] = is_of_thread ? UNCHARGED : UNCHARGED_OF_VARIABLE;
    }
    for (uint32_t i = 0; i < graph->anchors.list.count; i++) {
        const struct anchor *anchor = &graph->anchors.list.items[i];
        search->anchor_owners[i] = NO_NODE;
        struct source source = source_of_anchor(search, i);
        if (anchor->kind == ANCHOR_GLOBAL ||
            (anchor->kind == ANCHOR_THREAD && anchor->form.type != NULL)) {
            ranks_note_links(&search->ranking, &source);
        }
        if (anchor->kind != ANCHOR_OBJECT) {
            queue_push(&search->anchors[RANK_LINK], i);
        }
    }
    search->waiting = 1 << RANK_LINK;
}

static bool is_uncharged(const struct search *search, uint32_t block)
{
    return search->owners[block] == UNCHARGED || search->owners[block] == UNCHARGED_OF_VARIABLE;
}

static void enqueue(struct search *search, struct queue *queues, enum rank rank, uint32_t number)
{
    queue_push(&queues[rank], number);
    search->waiting |= UINT32_C(1) << rank;
}

/* Two blocks of one size that stand alone are more likely two structs than a list. */
static bool folds(const struct search *search, const struct source *source, const struct link *link)
{
    if (link->pointer != NULL || source->block == NO_NODE) {
        return link->is_kin;
    }
    if (!link->is_kin) {
        const struct type *type = graph_form(search->graph, link->edge.target)->type;
        return ranks_is_pool(&search->ranking, source->block) &&
               ranks_is_pool(&search->ranking, link->edge.target) &&
               (type == NULL || type == source->span.form.type);
    }
    return !link->is_free || source->link_words != 0 ||
           path_tree_is_elements(search->tree, source->owner) ||
           (search->ranking.flags[source->block] & FLAG_LINKS) != 0 ||
           (search->ranking.flags[link->edge.target] & FLAG_GOES_ON) != 0;
}

static uint32_t find_owner(struct search *search, const struct source *source,
                           const struct link *link, uint64_t offset)
{
    struct path_tree *tree = search->tree;
    if (folds(search, source, link)) {
        struct owner *owner = &tree->owners.items[source->owner];
        owner->is_repeated = true;
        owner->is_mixed |= !link->is_kin;
        return source->owner;
    }
    if (link->pointer == NULL) {
        return path_tree_word(tree, source, offset, link->edge.target);
    }
    const struct type *chosen = link->pointer->kind == TYPE_UNION
                                    ? fit_choose(search->graph, link->pointer, link->edge)
                                    : NULL;
    return path_tree_member(tree, source, offset, chosen != NULL ? chosen : link->pointer);
}

static void charge(struct search *search, uint32_t number, uint32_t block, bool is_table)
{
    struct owner *owner = &search->tree->owners.items[number];
    const struct shape *shape = graph_shape(search->graph, block);
    bool is_shared =
        (search->ranking.flags[block] & FLAG_SHARED) != 0 ||
        (search->owners[block] == UNCHARGED_OF_VARIABLE && owner->kind == ANCHOR_THREAD);
    search->owners[block] = number;
    owner->example = owner->blocks == 0 ? block : owner->example;
    owner->blocks++;
    owner->bytes += shape->size;
    owner->shared_bytes += is_shared ? shape->size : 0;
    owner->text_bytes += shape->is_text ? shape->size : 0;
    if (is_table || search->graph->forms.items[shape->form].is_array) {
        owner->tables++;
    } else {
        bool is_like = owner->node_bytes == 0 || owner->node_bytes == shape->size;
        owner->node_bytes = is_like ? shape->size : FIGURE_UNKNOWN;
    }
    /* A runtime's block has no links, and mostly no pointer at all. */
    const uint32_t *first = &search->graph->first_edge.items[block];
    if (shape->traits == 0 || first[0] != first[1]) {
        enqueue(search, search->blocks, shape->traits == 0 ? RANK_LINK : RANK_REFERENCE, block);
    }
}

/* The word after a vector's first pointer gives its length, unless that points behind the block. */
static void count_elements(struct search *search, const struct source *source, uint32_t edge,
                           const struct link *link, struct owner *owner)
{
    const struct graph *graph = search->graph;
    uint64_t size = link->pointer->target != NULL ? link->pointer->target->target->size : 0;
    uint64_t bytes = graph_shape(graph, link->edge.target)->size;
    struct edge next =
        edge + 1 < source->span.end ? span_edge(graph, &source->span, edge + 1) : link->edge;
    if (next.offset == link->edge.offset + HEAP_WORD_BYTES && next.target == link->edge.target) {
        bytes = next.inside;
    } else if (source->block == NO_NODE && !source->is_object && owner->kind == ANCHOR_THREAD) {
        size = 0; /* the optimizer may keep the end elsewhere */
    }
    bool is_known = size > 0 && bytes % size == 0 && owner->entries != FIGURE_UNKNOWN;
    owner->entries = is_known ? owner->entries + bytes / size : FIGURE_UNKNOWN;
}

/* A pointer to an object in a pool leads on from that object, whoever gets the pool. Returns the
 * object's number if it has no owner yet, or else NO_NODE. */
static uint32_t find_uncharged_object(const struct search *search, const struct link *link)
{
    const struct graph *graph = search->graph;
    uint64_t position = link->pointer != NULL && link->edge.inside != 0
                            ? id_map_get(&graph->anchors.objects, anchors_object_key(link->edge))
                            : 0;
    if (position == 0 || search->anchor_owners[position - 1] != NO_NODE ||
        graph->anchors.list.items[position - 1].form.type != link->pointer->target ||
        form_covers(graph_form(graph, link->edge.target), link->edge.inside)) {
        return NO_NODE;
    }
    return (uint32_t)(position - 1);
}

/* The state of one visit. */
struct visit {
    struct source source;
    const struct anchor *anchor; /* NULL for a block */
    enum rank limit;
    enum rank waits_for;
    struct header header; /* the last that was recognised */
    uint64_t header_start;
    uint32_t links;
    unsigned traits; /* of a runtime's block or variable */
};

static bool may_take(struct search *search, struct visit *visit, enum rank rank)
{
    if (rank > visit->limit) {
        visit->waits_for = rank < visit->waits_for ? rank : visit->waits_for;
        return false;
    }
    if (visit->source.owner == NO_NODE) {
        visit->source.owner = path_tree_root(search->tree, visit->anchor);
    }
    return true;
}

/* Counts a runtime's object that the owner's step itself leads to. */
static void count_object(struct search *search, uint32_t number, uint32_t block)
{
    struct owner *owner = &search->tree->owners.items[number];
    const struct shape *shape = graph_shape(search->graph, block);
    if (shape->traits != 0) {
        bool is_like = owner->objects++ == 0 || owner->class_name == shape->name;
        owner->class_name = is_like ? shape->name : NO_NODE;
    }
}

static void follow_reference(struct search *search, struct visit *visit, uint32_t number)
{
    const struct source *source = &visit->source;
    struct edge edge = span_edge(search->graph, &source->span, number);
    enum rank rank = ranks_judge_reference(search->graph, visit->traits, edge);
    bool is_local = visit->anchor != NULL && visit->anchor->kind == ANCHOR_THREAD;
    if (!may_take(search, visit, is_local && rank < RANK_LOCAL ? RANK_LOCAL : rank)) {
        return;
    }
    uint32_t owner = visit->anchor != NULL
                         ? source->owner
                         : path_tree_reference(search->tree, source, edge.offset,
                                               graph_shape(search->graph, edge.target)->traits);
    if (visit->anchor != NULL || owner != source->owner) {
        count_object(search, owner, edge.target);
    }
    charge(search, owner, edge.target, false);
}

static void take_block(struct search *search, struct visit *visit, uint32_t edge,
                       const struct link *link, bool in_header)
{
    const struct source *source = &visit->source;
    uint32_t number =
        find_owner(search, source, link, in_header ? visit->header_start : link->edge.offset);
    struct owner *owner = &search->tree->owners.items[number];
    bool is_link = number == source->owner && source->block != NO_NODE &&
                   (link->is_kin || link->pointer == NULL);
    owner->links += is_link;
    visit->links += is_link && link->is_free;
    if (!is_link) {
        const char *shape = in_header ? visit->header.shape : NULL;
        owner->shape = owner->blocks == 0 || owner->shape == shape ? shape : NULL;
        owner->link_words = owner->shape != NULL && in_header ? visit->header.link_words : 0;
    }
    owner->is_repeated |= in_header && visit->header.link_words != 0 && owner->blocks > 0;
    if (link->pointer != NULL && link->pointer->hold == HOLD_VECTOR) {
        count_elements(search, source, edge, link, owner);
    }
    count_object(search, number, link->edge.target);
    charge(search, number, link->edge.target,
           in_header && visit->header.has_buckets && link->edge.offset == visit->header_start);
}

static void follow(struct search *search, struct visit *visit, uint32_t edge)
{
    const struct source *source = &visit->source;
    enum anchor_kind kind = visit->anchor != NULL ? visit->anchor->kind : ANCHOR_OBJECT;
    struct link link;
    ranks_read_link(search->graph, source, edge, &link);
    uint32_t object =
        search->graph->anchors.objects.count > 0 ? find_uncharged_object(search, &link) : NO_NODE;
    enum rank to_object = kind == ANCHOR_THREAD ? RANK_LOCAL : RANK_DECLARED;
    if (object != NO_NODE &&
        may_take(search, visit, link.pointer->hold == HOLD_BORROWS ? RANK_BORROWED : to_object)) {
        search->anchor_owners[object] = find_owner(search, source, &link, link.edge.offset);
        enqueue(search, search->anchors, RANK_LINK, object);
    }
    if (!is_uncharged(search, link.edge.target)) {
        return;
    }
    bool in_header = link.edge.offset - visit->header_start < visit->header.bytes;
    if (!in_header && source->span.form.type == NULL && !link.is_kin) {
        visit->header = headers_recognise(search->graph, &source->span, source->block, edge);
        visit->header_start = link.edge.offset;
        in_header = visit->header.bytes > 0;
    }
    if (may_take(search, visit, ranks_judge(&search->ranking, kind, source, &link, in_header))) {
        take_block(search, visit, edge, &link, in_header);
    }
}

/* Takes the pointers whose rank is within the limit, and returns the best rank of the others. */
static enum rank visit_source(struct search *search, struct visit *visit)
{
    const struct graph *graph = search->graph;
    const struct span *span = &visit->source.span;
    bool has_objects = graph->anchors.objects.count > 0 && span->form.type != NULL;
    visit->waits_for = RANKS;
    for (uint32_t edge = span->first; edge < span->end; edge++) {
        if (span->end - edge > EDGE_LEAD) {
            uint32_t ahead = span_target(graph, span, edge + EDGE_LEAD);
            __builtin_prefetch(&search->owners[ahead]);
            __builtin_prefetch(&search->ranking.flags[ahead]);
            graph_prefetch_shape(graph, ahead);
        }
        if (!has_objects && !is_uncharged(search, span_target(graph, span, edge))) {
            continue;
        }
        if (visit->traits != 0) {
            follow_reference(search, visit, edge);
        } else {
            follow(search, visit, edge);
        }
    }
    return visit->waits_for;
}

/* Of a run of pointers to one block, the graph has only a few. */
static void count_pointers(const struct graph *graph, const struct span *span, struct owner *owner)
{
    bool is_known = owner->pointers != FIGURE_UNKNOWN;
    owner->pointer_tables++;
    for (uint32_t edge = span->first + 1; is_known && edge < span->end; edge++) {
        is_known = span_target(graph, span, edge) != span_target(graph, span, edge - 1);
    }
    owner->pointers =
        is_known && graph->has_insides ? owner->pointers + span->end - span->first : FIGURE_UNKNOWN;
}

static void visit_block(struct search *search, enum rank rank)
{
    uint32_t block =
        span_take(&search->blocks[rank], search->graph, search->ranking.flags, search->owners);
    struct visit visit = {.source = source_of_block(search, block),
                          .limit = rank,
                          .traits = graph_shape(search->graph, block)->traits};
    const struct span *span = &visit.source.span;
    if (span->first == span->end) {
        return;
    }
    visit.source.link_words = search->tree->owners.items[visit.source.owner].link_words;
    enum rank next = visit_source(search, &visit);
    if (next != RANKS) {
        enqueue(search, search->blocks, next, block);
    }
    if (visit.traits != 0) {
        return;
    }
    struct owner *owner = &search->tree->owners.items[visit.source.owner];
    owner->forks += visit.links > 1;
    bool is_table = span->form.type != NULL
                        ? span->form.is_array && span->form.type->kind == TYPE_POINTER
                        : path_tree_is_table(search->tree, &visit.source) &&
                              !ranks_is_pool(&search->ranking, block);
    if (rank == RANK_LINK && is_table) {
        count_pointers(search->graph, span, owner);
    }
}

static void visit_anchor(struct search *search, enum rank rank)
{
    struct queue *queue = &search->anchors[rank];
    uint32_t number = queue->nodes.items[queue->next++];
    struct visit visit = {.source = source_of_anchor(search, number),
                          .anchor = &search->graph->anchors.list.items[number],
                          .limit = rank};
    visit.traits = visit.anchor->is_of_runtime ? TRAIT_OF_RUNTIME : 0;
    enum rank next = visit_source(search, &visit);
    search->anchor_owners[number] = visit.source.owner;
    if (next != RANKS) {
        enqueue(search, search->anchors, next, number);
    }
}

static void take_step(struct search *search, enum rank rank)
{
    /* An outer frame gets all that it reaches before an inner one gets anything. */
    bool is_of_frames = rank == RANK_LOCAL || rank == RANK_LOCAL_TO_INNER || rank >= RANK_STACK;
    while (queue_length(&search->anchors[rank]) > 0) {
        visit_anchor(search, rank);
        if (is_of_frames) {
            return;
        }
    }
    while (queue_length(&search->blocks[rank]) > 0) {
        visit_block(search, rank);
    }
    if (queue_length(&search->anchors[rank]) == 0) {
        search->waiting &= ~(UINT32_C(1) << rank);
    }
}

bool charging_run(struct path_tree *tree)
{
    struct graph *graph = tree->graph;
    if (!tops_compute(graph)) {
        return false;
    }
    graph->has_tops = false;
    struct search search = {
        .tree = tree,
        .graph = graph,
        .owners = graph->tops,
        .ranking = {graph, huge_pages_alloc((size_t)graph_blocks(graph) + 1, sizeof(uint8_t))},
        .anchor_owners = memory_alloc(graph->anchors.list.count * sizeof(uint32_t))};
    bool ok = search.ranking.flags != NULL && search.anchor_owners != NULL && path_tree_begin(tree);
    if (ok) {
        prepare(&search);
    }
    while (search.waiting != 0) {
        take_step(&search, (enum rank)__builtin_ctz(search.waiting));
    }
    for (uint32_t block = 0; ok && block < graph_blocks(graph); block++) {
        if (is_uncharged(&search, block)) {
            charge(&search, 0, block, false);
        }
    }
    for (size_t rank = 0; rank < RANKS; rank++) {
        ok = ok && !search.blocks[rank].failed && !search.anchors[rank].failed;
        ARRAY_FREE(&search.blocks[rank].nodes);
        ARRAY_FREE(&search.anchors[rank].nodes);
    }
    memory_free(search.ranking.flags);
    memory_free(search.anchor_owners);
    return ok && !tree->failed;
}

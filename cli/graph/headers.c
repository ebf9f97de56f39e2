/* The layouts are libstdc++'s, and get its names only in a process that has that library. A C
 * program may have the same ones. */
#include "cli/graph/headers.h"

enum {
    WORD = HEAP_WORD_BYTES,
    HEADER_WORDS = HEADERS_MAX_BYTES / WORD,
    /* A node of a std::map: its colour, its parent, two children, and a value. */
    TREE_PARENT = 8,
    TREE_LEFT = 16,
    TREE_RIGHT = 24,
    TREE_MIN_BYTES = 40,
    TREE_LINK_WORDS = 0xc,
    LIST_LINK_WORDS = 0x3,
    HASH_LINK_WORDS = 0x1,
    NODE_POINTERS = 16,
    CHECKED_BUCKETS = 4,
    SEARCHED_BUCKETS = 256,
    /* No allocator rounds a vector's size up by more than this part of it, and this much. */
    SLACK_DIVISOR = 4,
    SLACK_BYTES = 32
};

/* The edges of a header, word by word. An absent one has the target NO_NODE. */
struct words {
    const struct graph *graph;
    uint32_t block;
    uint64_t start;
    struct edge at[HEADER_WORDS];
};

static uint64_t size_of(const struct words *words, uint32_t block)
{
    return graph_shape(words->graph, block)->size;
}

static bool is_start(const struct words *words, size_t word)
{
    return words->at[word].target != NO_NODE && words->at[word].inside == 0;
}

static struct edge edge_at(const struct graph *graph, uint32_t block, uint64_t offset)
{
    struct span span = span_of_block(graph, block);
    uint32_t edge = span_seek(graph, &span, offset);
    return edge < span.end && span_edge(graph, &span, edge).offset == offset
               ? span_edge(graph, &span, edge)
               : (struct edge){.target = NO_NODE};
}

static uint32_t target_at(const struct graph *graph, uint32_t block, uint64_t offset)
{
    return edge_at(graph, block, offset).target;
}

/* A pointer to a header that is not on the heap is no edge, so all that shows is its absence. */
static bool leads_to_header(const struct words *words, struct edge edge, uint64_t offset)
{
    return edge.target == words->block && (words->block == NO_NODE || edge.inside == offset);
}

static bool links_to_its_like(const struct words *words, uint32_t block, uint64_t offset)
{
    uint32_t next = target_at(words->graph, block, offset);
    return next != NO_NODE && size_of(words, next) == size_of(words, block);
}

static bool are_alike(const struct words *words, size_t first, size_t second)
{
    return is_start(words, first) && is_start(words, second) &&
           size_of(words, words->at[first].target) == size_of(words, words->at[second].target);
}

/* The root, the leftmost node and the rightmost. */
static bool is_tree(const struct words *words)
{
    if (!are_alike(words, 0, 1) || !are_alike(words, 0, 2)) {
        return false;
    }
    uint32_t root = words->at[0].target;
    uint32_t leftmost = words->at[1].target;
    uint32_t rightmost = words->at[2].target;
    return size_of(words, root) >= TREE_MIN_BYTES && leftmost != rightmost &&
           leads_to_header(words, edge_at(words->graph, root, TREE_PARENT), words->start - WORD) &&
           target_at(words->graph, leftmost, TREE_LEFT) == NO_NODE &&
           target_at(words->graph, rightmost, TREE_RIGHT) == NO_NODE &&
           (leftmost == root || links_to_its_like(words, leftmost, TREE_PARENT)) &&
           (rightmost == root || links_to_its_like(words, rightmost, TREE_PARENT));
}

/* Returns the offset of the node's one link to a node that links back, or else FIGURE_UNKNOWN. */
static uint64_t find_only_link(const struct words *words, uint32_t node)
{
    const struct graph *graph = words->graph;
    struct span span = span_of_block(graph, node);
    uint64_t found = FIGURE_UNKNOWN;
    for (uint32_t i = span.first; i < span.end && i - span.first < NODE_POINTERS; i++) {
        struct edge edge = span_edge(graph, &span, i);
        bool is_link = edge.target != words->block && edge.inside == words->at[0].inside &&
                       size_of(words, edge.target) == size_of(words, node) &&
                       (target_at(graph, edge.target, edge.offset + WORD) == node ||
                        target_at(graph, edge.target, edge.offset - WORD) == node);
        if (is_link && found != FIGURE_UNKNOWN) {
            return FIGURE_UNKNOWN;
        }
        found = is_link ? edge.offset : found;
    }
    return found;
}

/* The two ends of a doubly linked list, whose links may lie anywhere in its nodes. */
static bool is_list(const struct words *words)
{
    const struct edge *at = words->at;
    if (at[1].target == NO_NODE || at[0].target == at[1].target || at[0].inside != at[1].inside ||
        size_of(words, at[0].target) != size_of(words, at[1].target)) {
        return false;
    }
    uint64_t first = find_only_link(words, at[0].target);
    uint64_t last = first != FIGURE_UNKNOWN ? find_only_link(words, at[1].target) : first;
    return last != FIGURE_UNKNOWN && (first + WORD == last || last + WORD == first);
}

/* The buckets, their number, and the first node of one list that has them all. */
static bool is_hash_table(const struct words *words)
{
    if (!is_start(words, 0) || words->at[1].target != NO_NODE || !is_start(words, 2) ||
        !links_to_its_like(words, words->at[2].target, 0)) {
        return false;
    }
    struct span buckets = span_of_block(words->graph, words->at[0].target);
    uint64_t node_bytes = size_of(words, words->at[2].target);
    uint32_t alike = 0;
    uint32_t checked = (uint32_t)min_u64(buckets.end - buckets.first, CHECKED_BUCKETS);
    for (uint32_t i = 0; i < checked; i++) {
        alike +=
            size_of(words, span_target(words->graph, &buckets, buckets.first + i)) == node_bytes;
    }
    /* One bucket points into the header. */
    bool has_header = words->block == NO_NODE;
    if (alike < 2 || alike + 1 < checked || size_of(words, words->at[0].target) == node_bytes) {
        return false;
    }
    for (uint32_t i = buckets.first;
         !has_header && i < min_u64(buckets.end, buckets.first + (uint64_t)SEARCHED_BUCKETS); i++) {
        has_header =
            leads_to_header(words, span_edge(words->graph, &buckets, i), words->start + 2 * WORD);
    }
    return has_header || buckets.end - buckets.first > SEARCHED_BUCKETS;
}

/* The map of chunks, its size, and two iterators, each of which ends in a pointer into the map. */
static bool is_deque(const struct words *words)
{
    return is_start(words, 0) && words->at[1].target == NO_NODE && words->at[2].target != NO_NODE &&
           words->at[5].target == words->at[0].target && words->at[9].target == words->at[0].target;
}

/* The start, the end, and the end of the room, which may lie just behind the block. */
static bool is_vector(const struct words *words)
{
    const struct edge *at = words->at;
    if (!is_start(words, 0) || at[1].target != at[0].target || at[1].inside == 0) {
        return false;
    }
    uint64_t size = size_of(words, at[0].target);
    if (at[2].target != at[0].target) {
        return at[2].inside == 0;
    }
    return at[2].inside >= at[1].inside &&
           at[2].inside + SLACK_BYTES >= size - size / SLACK_DIVISOR;
}

struct header headers_recognise(const struct graph *graph, const struct span *span, uint32_t block,
                                uint32_t first)
{
    uint64_t start = span_edge(graph, span, first).offset;
    if (!graph->has_insides || start == FIGURE_UNKNOWN || first + 1 == span->end ||
        span_edge(graph, span, first + 1).offset - start > 2 * WORD) {
        return (struct header){0};
    }
    struct words words = {.graph = graph, .block = block, .start = start};
    for (size_t i = 0; i < HEADER_WORDS; i++) {
        words.at[i].target = NO_NODE;
    }
    for (uint32_t i = first; i < span->end && i - first < HEADER_WORDS; i++) {
        struct edge edge = span_edge(graph, span, i);
        if (edge.offset - start < HEADERS_MAX_BYTES) {
            words.at[(edge.offset - start) / WORD] = edge;
        }
    }
    bool is_gnu = graph->anchors.has_libstdcxx;
    if (is_vector(&words)) {
        return (struct header){3 * WORD, is_gnu ? "std::vector" : NULL, 0, false};
    }
    if (is_deque(&words)) {
        return (struct header){HEADERS_MAX_BYTES, is_gnu ? "std::deque" : NULL, 0, false};
    }
    if (is_tree(&words)) {
        return (struct header){3 * WORD, is_gnu ? "std::map or set" : "tree", TREE_LINK_WORDS,
                               false};
    }
    if (is_list(&words)) {
        bool is_ring = words.at[0].inside == 0 && block != NO_NODE &&
                       leads_to_header(&words, edge_at(graph, words.at[0].target, WORD), start);
        return (struct header){
            2 * WORD, is_gnu && is_ring && graph->anchors.has_vtables ? "std::list" : "linked list",
            is_ring ? LIST_LINK_WORDS : 0, false};
    }
    if (is_hash_table(&words)) {
        return (struct header){3 * WORD, is_gnu ? "std::unordered_map or set" : "hash table",
                               HASH_LINK_WORDS, true};
    }
    return (struct header){0};
}

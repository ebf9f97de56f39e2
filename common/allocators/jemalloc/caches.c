/* A cache has a bin for each class: a stack of free blocks that their slabs count as used. All its
 * stacks lie in one block of the heap, in the order of the classes, and fill downwards.
 *
 * A cache is known by the node that links it to its arena: next, previous, the bins, the arena.
 * A build without statistics fills in only the arena. In 5.3 the structure around the node
 * (tcache_slow_t in tcache_structs.h) ends with a pointer to the word before the bins.
 */
#include "common/allocators/jemalloc/walk.h"

enum {
    NODE_OFFSET = 16, /* in the structure that the word before the bins points to */
    NODE_BINS = 16,
    NODE_BYTES = 40,
    BIN_BYTES = 24,
    GAP_BYTES = 256,
    SLOW_REACH_BYTES = 512,   /* from a node to the end of the structure around it */
    TIMERS_REACH_BYTES = 512, /* in a thread's state, up to its first bin */
    TABLE_ENTRIES = 4094,
    MAX_STACK_BYTES = 1 << 16,
    MAX_CACHES = 1 << 16,
    MAX_MATCHES = 16 * MAX_CACHES, /* a cache is found in several ways */
    MAX_CACHED_BYTES = 8 << 20     /* of a block, where the bins are one array */
};

struct cache {
    uint64_t node;
    bool is_listed;
};

struct caches {
    ARRAY(struct cache) list;
    bool failed;
};

static bool is_near(uint64_t one, uint64_t other)
{
    return one - other + CACHE_REACH < 2 * (uint64_t)CACHE_REACH;
}

static uint64_t first_bin(const struct walk *walk, uint64_t node)
{
    uint64_t named = peek_word(node + NODE_BINS);
    if (named != 0 || walk->layout->has_split_bins ||
        !metadata_holds(walk, peek_word(node + NODE_BINS + WORD), 1)) {
        return named;
    }
    for (uint64_t at = node; at < node + SLOW_REACH_BYTES && walk_can_read(walk, at, WORD);
         at += WORD) {
        uint64_t word = peek_word(at);
        if (word % WORD == 0 && is_near(word, node) && walk_can_read(walk, word, WORD) &&
            peek_word(word) + NODE_OFFSET == node) {
            return word + WORD;
        }
    }
    return 0;
}

static uint64_t bin_of(const struct walk *walk, uint64_t node, unsigned class)
{
    unsigned small = walk->facts->small_classes;
    return walk->layout->has_split_bins && class >= small
               ? peek_word(node + NODE_BINS + WORD) + (uint64_t)(class - small) * BIN_BYTES
               : first_bin(walk, node) + (uint64_t) class * BIN_BYTES;
}

/* A cache that was given up has no arena, and that of another jemalloc has none of ours. */
static bool is_node(const struct walk *walk, uint64_t node)
{
    if (node % WORD != 0 || !walk_can_read(walk, node, NODE_BYTES) ||
        !is_near(first_bin(walk, node), node)) {
        return false;
    }
    uint64_t bins = bin_of(walk, node, 0);
    uint64_t last = bin_of(walk, node, walk->cached_classes - 1);
    if (!is_near(last, node) || !walk_can_read(walk, bins - WORD, BIN_BYTES + WORD) ||
        !walk_can_read(walk, last, BIN_BYTES)) {
        return false;
    }
    if (!walk->layout->has_split_bins) {
        return peek_word(bins - WORD) + NODE_OFFSET == node &&
               metadata_holds(walk, peek_word(node + NODE_BINS + WORD), 1);
    }
    /* It lies between the two arrays. */
    uint64_t small_end = bins + (uint64_t)walk->facts->small_classes * BIN_BYTES;
    return node - small_end < GAP_BYTES && peek_word(node + NODE_BINS + WORD) - node < GAP_BYTES &&
           metadata_holds(walk, peek_word(node + NODE_BINS + 2 * (uint64_t)WORD), 1);
}

static bool add_if_node(const struct walk *walk, struct cache cache, struct caches *caches)
{
    bool found = caches->list.count < MAX_MATCHES && is_node(walk, cache.node);
    caches->failed = caches->failed || (found && !ARRAY_PUSH(&caches->list, cache));
    return found;
}

static void find_in_range(const struct walk *walk, uint64_t start, uint64_t bytes,
                          struct caches *caches)
{
    for (uint64_t node = start; node < start + bytes; node += WORD) {
        add_if_node(walk, (struct cache){node, false}, caches);
    }
}

static void find_listed(const struct walk *walk, uint64_t counter, struct caches *caches)
{
    for (uint64_t at = counter; at > counter - CACHE_LIST_REACH && metadata_holds(walk, at, WORD);
         at -= WORD) {
        uint64_t node = peek_word(at);
        for (size_t i = 0; i < MAX_CACHES && add_if_node(walk, (struct cache){node, true}, caches);
             i++) {
            node = peek_word(node) != peek_word(at) ? peek_word(node) : 0;
        }
    }
}

/* One global points to the table of the caches that the program made by "tcache.create". */
static void find_in_table(const struct walk *walk, uint64_t global, void *caches)
{
    uint64_t table = peek_word(global);
    for (uint64_t at = table;
         at < table + (uint64_t)TABLE_ENTRIES * WORD && metadata_holds(walk, at, WORD);
         at += WORD) {
        uint64_t cache = peek_word(at);
        if (cache == 0 || extents_block_at(walk, cache).start == 0 ||
            !walk_can_read(walk, cache, WORD)) {
            continue;
        }
        if (walk->layout->has_split_bins) {
            find_in_range(walk, cache + (uint64_t)walk->facts->small_classes * BIN_BYTES, GAP_BYTES,
                          caches);
        } else {
            add_if_node(walk, (struct cache){peek_word(cache) + NODE_OFFSET, false}, caches);
        }
    }
}

/* An arena's list may be in the midst of a change, and fork() drops all but one cache from it. */
static void find_all(const struct walk *walk, struct caches *caches)
{
    for (size_t i = 0; i < walk->facts->counters.count; i++) {
        find_listed(walk, walk->facts->counters.items[i], caches);
    }
    for (size_t i = 0; i < walk->threads.count; i++) {
        struct range state = walk->threads.items[i].state;
        find_in_range(walk, state.start, state.end - state.start, caches);
    }
    metadata_each_global(walk, find_in_table, caches);
    ARRAY_SORT(&caches->list, array_compare_keys);
}

/* The slots that are filled. */
static struct range read_bin(const struct walk *walk, uint64_t bin)
{
    if (walk->layout->has_split_bins) {
        uint64_t end = peek_word(bin + 2 * (uint64_t)WORD);
        return (struct range){end - (uint64_t)(uint16_t)peek_int(bin + 4) * WORD, end};
    }
    /* Of the stack's end, only the low 16 bits are stored. */
    uint64_t head = peek_word(bin);
    return (struct range){head, head + (uint16_t)(peek_int(bin + 20) - head)};
}

/* Only for the layout whose bins are one array. */
static uint16_t low_bits_of_start(uint64_t bin)
{
    return (uint16_t)(peek_int(bin + 16) >> 16);
}

/* How many large bins there is room for depends on the release, and other data follows them. A
 * true one's stack begins where the last one's ended. */
static bool may_be_bin(const struct walk *walk, uint64_t bin, unsigned class, uint64_t floor)
{
    return walk->facts->cached_classes != 0 || walk->layout->has_split_bins ||
           class < walk->facts->small_classes || low_bits_of_start(bin) == (uint16_t)floor;
}

/* A cache that is in no thread's TLS may be in any thread's hands. */
static bool is_in_use(const struct walk *walk, uint64_t node)
{
    size_t rank = ARRAY_RANK(&walk->threads, node);
    return rank > 0 && range_holds(walk->threads.items[rank - 1].state, node)
               ? walk->threads.items[rank - 1].is_busy
               : walk->busy_threads > 0;
}

/* While a bin is flushed it still lists blocks that another thread may have by now, so what the
 * blocks of a cache in use point to stays alive. */
static bool take_blocks(struct walk *walk, const struct cache *cache, unsigned class,
                        struct range slots)
{
    uint64_t size = walk->facts->class[class].size;
    bool in_use = is_in_use(walk, cache->node);
    for (uint64_t at = slots.start; at < slots.end; at += WORD) {
        /* Damaged bins may list one block without end. */
        if (walk->cached_bytes > 2 * walk->active_bytes) {
            return false;
        }
        struct range block = extents_block_at(walk, peek_word(at));
        if (block.start == peek_word(at) && block.end - block.start == size) {
            walk_hold_words(walk, in_use ? block : (struct range){0});
            WALK_PUSH(walk, withdrawn, block.start);
            walk->cached_bytes += size;
            walk->counted_cached_bytes += cache->is_listed ? size : 0;
        } else if (!in_use) {
            return false;
        }
    }
    return true;
}

/* Since 5.3.1 a cache's stacks are among the metadata if that is in huge pages. */
static struct range find_stacks(const struct walk *walk, uint64_t node)
{
    uint64_t bin = bin_of(walk, node, 0);
    uint64_t end = read_bin(walk, bin).end;
    uint64_t start = end - (uint16_t)(end - low_bits_of_start(bin));
    if (!walk->layout->has_split_bins && metadata_holds(walk, start, end - start)) {
        return (struct range){start,
                              walk->metadata.items[ARRAY_RANK(&walk->metadata, start) - 1].end};
    }
    return extents_block_at(walk, end - 1);
}

static bool read_cache(struct walk *walk, const struct cache *cache)
{
    bool in_use = is_in_use(walk, cache->node);
    struct range stacks = find_stacks(walk, cache->node);
    if (stacks.start == 0) {
        return in_use;
    }
    WALK_PUSH(walk, withdrawn, stacks.start);
    uint64_t floor = stacks.start;
    for (unsigned class = 0; class < walk->cached_classes; class ++) {
        uint64_t bin = bin_of(walk, cache->node, class);
        struct range slots = read_bin(walk, bin);
        bool is_placed =
            floor <= slots.start && slots.start <= slots.end && slots.end <= stacks.end;
        if (!is_placed && (slots.start == slots.end || !may_be_bin(walk, bin, class, floor))) {
            continue; /* the class is not cached */
        }
        if (!is_placed) {
            return in_use;
        }
        /* A bin that is being filled looks empty until the last block has left its slab. */
        if (in_use && slots.start == slots.end && class < walk->facts->small_classes) {
            walk_hold_words(walk,
                            (struct range){max_u64(floor, slots.end - MAX_STACK_BYTES), slots.end});
        }
        if (!take_blocks(walk, cache, class, slots)) {
            return false;
        }
        floor = slots.end;
    }
    return true;
}

/* The releases with split bins also allocate a block of timers for each thread. */
static void hold_timers(struct walk *walk)
{
    for (size_t i = 0; i < walk->threads.count && walk->layout->has_split_bins; i++) {
        struct range state = walk->threads.items[i].state;
        if (walk->facts->locals_bytes == 0) {
            state.start += CACHE_REACH / 2;
            state.end = state.start + TIMERS_REACH_BYTES;
        }
        if (walk->threads.items[i].is_rootless &&
            walk_can_read(walk, state.start, state.end - state.start)) {
            walk_hold_words(walk, state);
        }
    }
}

/* A cache has room for more bins than it uses. */
static unsigned count_bins(const struct walk *walk)
{
    unsigned bins = walk->facts->classes;
    while (!walk->layout->has_split_bins && walk->facts->class[bins - 1].size > MAX_CACHED_BYTES) {
        bins--;
    }
    return bins;
}

bool caches_read(struct walk *walk, struct error *err)
{
    walk->cached_classes =
        walk->facts->cached_classes != 0 ? walk->facts->cached_classes : count_bins(walk);
    hold_timers(walk);
    struct caches caches = {0};
    find_all(walk, &caches);
    walk->out_of_memory = walk->out_of_memory || caches.failed;
    bool known = caches.list.count > 0 ? caches.list.count < MAX_MATCHES : !walk->facts->has_caches;
    for (size_t i = 0; known && i < caches.list.count; i++) {
        struct cache *cache = &caches.list.items[i];
        if (i + 1 < caches.list.count && cache[1].node == cache->node) {
            cache[1].is_listed = cache[1].is_listed || cache->is_listed;
        } else {
            known = read_cache(walk, cache);
        }
    }
    ARRAY_FREE(&caches.list);
    return known || error_set(err, ERROR_UNSUPPORTED,
                              "its thread caches have an unknown layout, or are damaged");
}

/* Finds in memory what the agent asks mallctl() for.
 *
 * The small size classes are in the global table `bin_infos` (bin_info.h), which is known by the
 * arithmetic of its entries; the page size and the large classes follow from it (sc.h). Globals
 * also point into each arena's oldest block of metadata, which holds the arena (arena_structs.h).
 * There the count of active pages is known by its neighbours. The walker then checks all of this
 * against the extents.
 */
#include "common/allocators/jemalloc/search.h"

#include <pthread.h>

#include "common/allocators/walker.h"

#define LARGEST_CLASS (UINT64_C(7) << 60)

enum {
    /* bin_info_t. Its size depends on the size of a page. */
    BIN_SLAB_BYTES = 8,
    BIN_BLOCKS = 16,
    BIN_SHARDS = 20,
    BIN_BITS = 24,
    MIN_BIN_BYTES = 40,
    MAX_BIN_BYTES = 128,
    MAX_SHARDS = 64,
    MAX_SLAB_BYTES = 64 << 20,
    MIN_PAGE_BYTES = 4096,
    MAX_PAGE_BYTES = 65536,
    MAX_ARENAS = 4096,
    BASE_START = 16 + EXTENT_BITMAP, /* base_t follows the block's header, whose rest is 0 */
    BASE_REACH_BYTES = 2048,
    ARENA_REACH_BYTES = 128 * 1024, /* from the start of its block to the last field that is read */
    /* malloc_mutex_t, with its statistics and a flag. */
    MUTEX_BYTES = 64 + sizeof(pthread_mutex_t) + WORD,
    /* Of 5.2's extents_t. */
    MIN_SET_BYTES = 4096,
    MAX_SET_BYTES = 8192,
    MAX_LOCALS_BYTES = 1 << 20,
    OWNERS_REACH_BYTES = 32 * 1024 /* of an arena's locks, after its count of pages */
};

/* There are four classes to each doubling. */
static uint64_t class_after(uint64_t size, uint64_t quantum)
{
    uint64_t power = UINT64_C(1) << (63 - __builtin_clzll(size));
    return size < quantum ? 2 * size : size + max_u64(power / 4, quantum);
}

static bool is_bin(const struct walk *walk, uint64_t bin, uint64_t size)
{
    if (!walk_can_read(walk, bin, MIN_BIN_BYTES) || peek_word(bin) != size) {
        return false;
    }
    uint64_t slab_bytes = peek_word(bin + BIN_SLAB_BYTES);
    uint64_t blocks = peek_int(bin + BIN_BLOCKS);
    return slab_bytes % MIN_PAGE_BYTES == 0 && slab_bytes <= MAX_SLAB_BYTES && blocks > 0 &&
           blocks == slab_bytes / size && peek_int(bin + BIN_SHARDS) - 1 < MAX_SHARDS &&
           peek_word(bin + BIN_BITS) == blocks;
}

static bool read_classes(const struct walk *walk, uint64_t bin, uint64_t stride, uint64_t quantum,
                         struct facts *facts)
{
    unsigned count = 0;
    uint64_t size = WORD;
    for (; count < MAX_CLASSES && is_bin(walk, bin, size); count++, bin += stride) {
        facts->class[count].size = size;
        facts->class[count].slab_bytes = peek_word(bin + BIN_SLAB_BYTES);
        facts->class[count].slab_blocks = peek_int(bin + BIN_BLOCKS);
        size = class_after(size, quantum);
    }
    /* The least large class has four pages. */
    uint64_t page = size / 4;
    if (page < MIN_PAGE_BYTES || page > MAX_PAGE_BYTES || (size & (size - 1)) != 0) {
        return false;
    }
    for (unsigned i = 0; i < count; i++) {
        if (facts->class[i].slab_blocks > page / WORD) {
            return false;
        }
    }
    facts->small_classes = count;
    facts->page_bytes = page;
    for (; count < MAX_CLASSES - 1 && size <= LARGEST_CLASS; size = class_after(size, quantum)) {
        facts->class[count++].size = size;
    }
    facts->classes = count;
    return true;
}

struct search {
    struct jemalloc_found *copy;
    size_t tables;
    address_list blocks; /* the oldest of each arena */
    bool out_of_memory;
};

static void try_as_table(const struct walk *walk, uint64_t address, struct search *search)
{
    for (uint64_t stride = MIN_BIN_BYTES; stride <= MAX_BIN_BYTES; stride += WORD) {
        for (uint64_t quantum = WORD; quantum <= 2 * (uint64_t)WORD; quantum *= 2) {
            struct facts facts = search->copy->facts;
            if (read_classes(walk, address, stride, quantum, &facts)) {
                search->copy->facts = facts;
                search->tables++;
            }
        }
    }
}

static void try_as_arena(const struct walk *walk, uint64_t pointer, struct search *search)
{
    uint64_t block = align_down(pointer, METADATA_ALIGNMENT);
    size_t rank = ARRAY_RANK(&search->blocks, block);
    if ((rank > 0 && search->blocks.items[rank - 1] == block) ||
        search->blocks.count == MAX_ARENAS || !walk_can_read(walk, block, WORD) ||
        !peek_is_readable(block) || !metadata_starts_at(walk, block)) {
        return;
    }
    search->out_of_memory = search->out_of_memory || !ARRAY_PUSH(&search->blocks, block);
    ARRAY_SORT(&search->blocks, array_compare_keys);
}

static void try_global(const struct walk *walk, uint64_t address, void *search)
{
    uint64_t word = peek_word(address);
    if (word == WORD && is_bin(walk, address, WORD)) {
        try_as_table(walk, address, search);
    } else if (word % EXTENT_ALIGNMENT == 0 && word % METADATA_ALIGNMENT < ARENA_REACH_BYTES) {
        try_as_arena(walk, word, search);
    }
}

/* In 5.3's pa_shard_t, the count of active pages follows a pointer to a global. Two flags and then
 * pointers to functions come after it. */
static uint64_t counter_in_shard(const struct walk *walk, uint64_t at)
{
    uint64_t words[5];
    struct range module = walk->module->range;
    if (!range_holds(module, peek_word(at))) {
        return 0;
    }
    peek_copy(words, at, sizeof words);
    return words[2] <= UINT16_MAX && range_holds(module, words[3]) && range_holds(module, words[4])
               ? at + WORD
               : 0;
}

/* In 5.2's arena_t, a list and its lock follow the count, and then three sets of extents. Each set
 * ends with its state, and the first with a flag as well. */
static uint64_t counter_before_sets(uint64_t at)
{
    if (peek_word(at) != (UINT64_C(1) << 32 | STATE_DIRTY)) {
        return 0;
    }
    for (uint64_t bytes = MIN_SET_BYTES; bytes <= MAX_SET_BYTES; bytes += WORD) {
        if (peek_word(at + bytes) == STATE_MUZZY && peek_word(at + 2 * bytes) == STATE_RETAINED) {
            return at - bytes - MUTEX_BYTES - WORD;
        }
    }
    return 0;
}

static bool read_arena(const struct walk *walk, uint64_t block, struct jemalloc_arena *arena)
{
    /* base_t begins with the arena's number and its hooks. */
    uint64_t hooks = block + BASE_START;
    while (hooks < block + BASE_REACH_BYTES && peek_word(hooks) < MAX_ARENAS) {
        hooks += WORD;
    }
    *arena = (struct jemalloc_arena){peek_int(hooks - WORD), .hooks = peek_word(hooks)};
    for (uint64_t at = hooks; arena->counter == 0 && at < block + ARENA_REACH_BYTES; at += WORD) {
        arena->counter = counter_in_shard(walk, at);
        arena->counter = arena->counter != 0 ? arena->counter : counter_before_sets(at);
    }
    return arena->counter > hooks && arena->number < MAX_ARENAS;
}

static bool read_arenas(struct walk *walk, const address_list *blocks, struct jemalloc_found *copy)
{
    for (size_t i = 0; i < blocks->count; i++) {
        struct jemalloc_arena arena;
        if (read_arena(walk, blocks->items[i], &arena) && metadata_add(walk, arena.counter) &&
            !ARRAY_PUSH(&copy->arenas, arena)) {
            return false;
        }
    }
    ARRAY_SORT(&copy->arenas, array_compare_keys);
    for (size_t i = 0; i < copy->arenas.count; i++) {
        if (!ARRAY_PUSH(&copy->facts.counters, copy->arenas.items[i].counter)) {
            return false;
        }
    }
    return !walk->out_of_memory;
}

/* With statistics, each lock names the state of the thread that held it last, and the list of
 * caches names a later part of such a state. */
static void find_state(const struct walk *walk, uint64_t counter, struct jemalloc_found *copy)
{
    const struct host_threads *threads = walk->image->threads;
    for (uint64_t at = counter - CACHE_LIST_REACH; at < counter + OWNERS_REACH_BYTES; at += WORD) {
        uint64_t word = metadata_holds(walk, at, WORD) ? peek_word(at) : 0;
        for (size_t i = 0; word != 0 && i < threads->list.count; i++) {
            uint64_t pointer = threads->list.items[i].pointer;
            if (pointer != 0 && word != pointer &&
                range_holds(tls_extent(pointer, threads->tls_bytes), word) &&
                (!copy->knows_threads || word < pointer + copy->facts.state_offset)) {
                copy->facts.state_offset = word - pointer;
                copy->knows_threads = true;
            }
        }
    }
}

/* Whatever a cache looks like, it is in a ring that lies outside the metadata. */
static bool lists_caches(const struct walk *walk, uint64_t counter)
{
    for (uint64_t at = counter - CACHE_LIST_REACH; at < counter; at += WORD) {
        uint64_t node = metadata_holds(walk, at, WORD) ? peek_word(at) : 0;
        if (walk_can_read(walk, node, WORD) && !metadata_holds(walk, node, WORD) &&
            walk_can_read(walk, peek_word(node), 2 * (uint64_t)WORD) &&
            peek_word(peek_word(node) + WORD) == node) {
            return true;
        }
    }
    return false;
}

/* No lock names a thread in a build without statistics, and a module that was opened later has its
 * thread-local data in blocks of malloc's. */
static void find_locals(struct jemalloc_found *copy)
{
    struct facts *facts = &copy->facts;
    if (!thread_locals_find(copy->image, copy->module, &facts->locals) ||
        (copy->knows_threads && facts->locals.id == 0)) {
        return;
    }
    for (size_t i = 0; i < copy->module->header_count; i++) {
        const module_header *segment = &copy->module->headers[i];
        if (segment->p_type == PT_TLS && segment->p_memsz - 1 < MAX_LOCALS_BYTES) {
            facts->locals_bytes = segment->p_memsz;
            /* Caches of an unknown layout must not pass for none. */
            facts->has_caches = facts->has_caches || !copy->knows_threads;
            copy->knows_threads = true;
        }
    }
}

static bool search_module(struct walk *walk, struct search *search, struct error *err)
{
    struct jemalloc_found *copy = search->copy;
    metadata_each_word(walk, try_global, search);
    copy->has_started = search->tables > 0;
    if (search->tables != 1) {
        return error_set(err, ERROR_UNSUPPORTED, "%s",
                         search->tables > 1
                             ? "the module has several copies of it"
                             : "it has no table of size classes, as 5.2 and 5.3 have once started");
    }
    if (search->out_of_memory || !read_arenas(walk, &search->blocks, copy)) {
        return error_no_memory(err);
    }
    if (copy->arenas.count == 0 || copy->arenas.items[0].number != 0) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "its arenas have an unknown layout, or are missing");
    }
    for (size_t i = 0; i < copy->arenas.count; i++) {
        uint64_t counter = copy->arenas.items[i].counter;
        if (!copy->knows_threads) {
            find_state(walk, counter, copy);
        }
        copy->facts.has_caches = copy->facts.has_caches || lists_caches(walk, counter);
    }
    find_locals(copy);
    return true;
}

bool jemalloc_search(struct jemalloc_found *copy, struct error *err)
{
    copy->facts = (struct facts){.code = copy->module->range.start, .is_of_same_moment = true};
    struct walk walk = {.facts = &copy->facts, .image = copy->image, .module = copy->module};
    struct search search = {.copy = copy};
    bool ok = search_module(&walk, &search, err);
    ARRAY_FREE(&search.blocks);
    walk_close(&walk);
    return ok;
}

bool jemalloc_walk_found(const struct jemalloc_found *copy, const struct heap_visitor *visitor,
                         struct walk_totals *totals, struct error *err)
{
    if (!copy->knows_threads) {
        return error_set(err, ERROR_UNSUPPORTED, "its thread-local data cannot be found");
    }
    return jemalloc_walk(&copy->facts, copy->image, visitor, totals, err);
}

void jemalloc_forget(struct jemalloc_found *copy)
{
    ARRAY_FREE(&copy->arenas);
    ARRAY_FREE(&copy->facts.counters);
}

static enum walk_outcome walk_copy(struct image *image, const struct image_module *module,
                                   const struct heap_visitor *visitor, struct walk_totals *totals,
                                   struct error *err)
{
    struct jemalloc_found copy = {.image = image, .module = module};
    bool ok = jemalloc_search(&copy, err) && jemalloc_walk_found(&copy, visitor, totals, err);
    jemalloc_forget(&copy);
    if (ok) {
        return WALK_DONE;
    }
    return copy.has_started ? WALK_REFUSED : WALK_ABSENT;
}

const struct walker walker_jemalloc = {.name = "jemalloc", .walk = walk_copy};

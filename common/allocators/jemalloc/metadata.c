/* Each arena takes its metadata from a list of base blocks, newest first. A block begins with its
 * size, the next block and a descriptor of its unused end. In the oldest, the list's head follows.
 */
#include "common/allocators/jemalloc/walk.h"
#include "common/allocators/probe.h"

enum {
    BLOCK_NEXT = 8,
    BLOCK_DESCRIPTOR = 16,
    MAX_BLOCK_BYTES = 1 << 30,
    MAX_BLOCKS = 256, /* each is larger than the last */
    HEAD_REACH_BYTES = 2048
};

static bool is_block(const struct walk *walk, uint64_t block)
{
    if (block % METADATA_ALIGNMENT != 0 || !walk_can_read(walk, block, HEAD_REACH_BYTES)) {
        return false;
    }
    uint64_t size = peek_word(block);
    uint64_t unused = peek_word(block + BLOCK_DESCRIPTOR + EXTENT_ADDRESS);
    uint64_t unused_bytes = peek_word(block + BLOCK_DESCRIPTOR + EXTENT_SIZE);
    /* A busy thread may have moved the start of the unused end, and not yet its size. */
    bool fits = unused_bytes < size && unused > block && unused - block <= size;
    return fits && size % METADATA_ALIGNMENT == 0 && walk_can_read(walk, block, size);
}

/* 0 unless a list of blocks starts at `block`. */
static uint64_t oldest_from(const struct walk *walk, uint64_t block)
{
    for (int i = 0; i < MAX_BLOCKS && is_block(walk, block); i++) {
        if (peek_word(block + BLOCK_NEXT) == 0) {
            return block;
        }
        block = peek_word(block + BLOCK_NEXT);
    }
    return 0;
}

bool metadata_starts_at(const struct walk *walk, uint64_t address)
{
    return is_block(walk, address) && peek_word(address + BLOCK_NEXT) == 0;
}

bool metadata_holds(const struct walk *walk, uint64_t address, uint64_t size)
{
    size_t rank = ARRAY_RANK(&walk->metadata, address);
    return rank > 0 && range_holds(walk->metadata.items[rank - 1], address) &&
           size <= walk->metadata.items[rank - 1].end - address;
}

static void add_list(struct walk *walk, uint64_t block)
{
    for (; block != 0; block = peek_word(block + BLOCK_NEXT)) {
        if (!metadata_holds(walk, block, 1)) {
            WALK_PUSH(walk, metadata, (struct range){block, block + peek_word(block)});
            ARRAY_SORT(&walk->metadata, array_compare_keys);
        }
    }
}

/* base_t starts with the arena's number and its extent hooks, the first pointer out of metadata. */
static void add_hooks(struct walk *walk, struct range head)
{
    for (uint64_t at = head.start + BLOCK_DESCRIPTOR + EXTENT_BITMAP; at < head.end; at += WORD) {
        uint64_t table = peek_word(at);
        if (!metadata_holds(walk, table, 1) && walk_can_read(walk, table, WORD)) {
            WALK_PUSH(walk, hooks, (struct arena_hooks){peek_int(at - WORD), table});
            return;
        }
    }
}

static bool add_arena(struct walk *walk, uint64_t block)
{
    uint64_t oldest = oldest_from(walk, block);
    for (uint64_t at = oldest; oldest != 0 && at < oldest + HEAD_REACH_BYTES;
         at += sizeof(uint64_t)) {
        if (oldest_from(walk, peek_word(at)) == oldest) {
            add_list(walk, peek_word(at));
            add_list(walk, block);
            /* The arena's extent hooks are named here, and the program may have allocated them. */
            walk_hold_words(walk, (struct range){oldest, at});
            add_hooks(walk, (struct range){oldest, at});
            return true;
        }
    }
    return false;
}

bool metadata_add(struct walk *walk, uint64_t address)
{
    if (metadata_holds(walk, address, 1)) {
        return true;
    }
    for (uint64_t block = align_down(address, METADATA_ALIGNMENT);
         address - block < MAX_BLOCK_BYTES && walk_can_read(walk, block, 1);
         block -= METADATA_ALIGNMENT) {
        if (is_block(walk, block) && address - block < peek_word(block)) {
            return add_arena(walk, block);
        }
    }
    return false;
}

struct search {
    const struct walk *walk;
    bool wants_metadata;
    global_visitor *visit;
    void *context;
};

/* For probe_globals(). It never ends the search. */
static bool visit_global(void *context, uint64_t address)
{
    const struct search *search = context;
    if (!search->wants_metadata || metadata_holds(search->walk, peek_word(address), WORD)) {
        search->visit(search->walk, address, search->context);
    }
    return false;
}

void metadata_each_word(const struct walk *walk, global_visitor *visit, void *context)
{
    probe_globals(walk->image, walk->module, visit_global,
                  &(struct search){walk, false, visit, context});
}

void metadata_each_global(const struct walk *walk, global_visitor *visit, void *context)
{
    probe_globals(walk->image, walk->module, visit_global,
                  &(struct search){walk, true, visit, context});
}

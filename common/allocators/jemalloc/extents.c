/* jemalloc maps pages to the descriptors of their extents by a radix tree of two levels. Its root
 * is a global, and it is the only list that has full slabs and large blocks.
 */
#include "common/allocators/jemalloc/walk.h"

enum {
    ADDRESS_BITS = 48,
    CLASS_BITS = 8,
    LEAF_TRIES = 16
};

/* As in 5.3, and as in 5.2. */
static const struct layout layouts[] = {{17, 7, 20, false}, {16, 3, 18, true}};

struct tree {
    uint64_t root;
    unsigned page_shift;
    unsigned leaf_shift; /* an address shifted by this is its place in the root */
    uint64_t root_entries;
    uint64_t leaf_entries;
};

static uint64_t descriptor_in(uint64_t leaf, uint64_t index)
{
    return align_down(peek_word(leaf + index * WORD) % (UINT64_C(1) << ADDRESS_BITS),
                      EXTENT_ALIGNMENT);
}

static struct range range_of(const struct walk *walk, uint64_t descriptor)
{
    uint64_t page = walk->facts->page_bytes;
    uint64_t start = align_down(peek_word(descriptor + EXTENT_ADDRESS), page);
    return (struct range){start, start + align_down(peek_word(descriptor + EXTENT_SIZE), page)};
}

/* A leaf gives itself away by an entry whose descriptor names the entry's own page. That address
 * then tells where in the root `slot` is. */
static uint64_t root_around(const struct walk *walk, const struct tree *tree, uint64_t slot)
{
    uint64_t leaf = peek_word(slot);
    if (leaf % EXTENT_ALIGNMENT != 0 || !metadata_holds(walk, leaf, tree->leaf_entries * WORD)) {
        return 0;
    }
    for (uint64_t i = 0, tries = 0; i < tree->leaf_entries && tries < LEAF_TRIES; i++) {
        uint64_t descriptor = descriptor_in(leaf, i);
        tries += descriptor != 0 ? 1 : 0;
        if (descriptor != 0 && walk_can_read(walk, descriptor, EXTENT_BITMAP)) {
            struct range range = range_of(walk, descriptor);
            if ((range.start >> tree->page_shift) % tree->leaf_entries == i &&
                range.start < range.end && walk_can_read(walk, range.start, 1)) {
                return slot - (range.start >> tree->leaf_shift) * WORD;
            }
        }
    }
    return 0;
}

static void try_as_slot(const struct walk *walk, uint64_t slot, void *context)
{
    struct tree *tree = context;
    uint64_t root = tree->root == 0 ? root_around(walk, tree, slot) : 0;
    if (range_holds(walk->module->range, root) &&
        tree->root_entries * WORD <= walk->module->range.end - root) {
        tree->root = root;
    }
}

static struct tree find_tree(const struct walk *walk)
{
    unsigned page_shift = (unsigned)__builtin_ctzll(walk->facts->page_bytes);
    unsigned root_bits = (ADDRESS_BITS - page_shift) / 2;
    struct tree tree = {0, page_shift, ADDRESS_BITS - root_bits, UINT64_C(1) << root_bits,
                        UINT64_C(1) << (ADDRESS_BITS - root_bits - page_shift)};
    metadata_each_global(walk, try_as_slot, &tree);
    return tree;
}

/* An extent that is being split or merged may be missing. Its memory is then a root. */
static bool read_leaf(struct walk *walk, const struct tree *tree, uint64_t leaf, uint64_t first)
{
    for (uint64_t i = 0; i < tree->leaf_entries; i++) {
        uint64_t descriptor = descriptor_in(leaf, i);
        uint64_t address = first + (i << tree->page_shift);
        size_t count = walk->extents.count;
        if (descriptor == 0 || (count > 0 && address < walk->extents.items[count - 1].range.end)) {
            continue;
        }
        if (!metadata_add(walk, descriptor)) {
            return false;
        }
        struct range range = range_of(walk, descriptor);
        if (range.start == address && range.start < range.end) {
            WALK_PUSH(walk, extents, (struct extent){.range = range, .descriptor = descriptor});
            i += ((range.end - range.start) >> tree->page_shift) - 1;
        }
    }
    return true;
}

bool extents_find(struct walk *walk, struct error *err)
{
    struct tree tree = find_tree(walk);
    bool ok = tree.root != 0;
    for (uint64_t i = 0; ok && i < tree.root_entries; i++) {
        uint64_t leaf = peek_word(tree.root + i * WORD);
        ok = leaf == 0 ||
             (metadata_add(walk, leaf) && metadata_holds(walk, leaf, tree.leaf_entries * WORD) &&
              read_leaf(walk, &tree, leaf, i << tree.leaf_shift));
    }
    return ok || error_set(err, ERROR_UNSUPPORTED, "its tree of extents has an unknown layout");
}

uint64_t extent_used_bits(const struct walk *walk, const struct extent *extent, uint64_t group)
{
    uint64_t left = walk->facts->class[extent->class].slab_blocks - group * 64;
    uint64_t used = ~peek_word(extent->descriptor + EXTENT_BITMAP + group * WORD);
    return left < 64 ? used % (UINT64_C(1) << left) : used;
}

/* It starts at a random offset in the first page. */
struct range extent_large_block(const struct walk *walk, const struct extent *extent)
{
    uint64_t start = peek_word(extent->descriptor + EXTENT_ADDRESS);
    return (struct range){
        start, start + min_u64(walk->facts->class[extent->class].size, extent->range.end - start)};
}

static bool is_sound_slab(const struct walk *walk, const struct extent *extent, uint64_t bits)
{
    uint64_t blocks = walk->facts->class[extent->class].slab_blocks;
    /* The field can count as many blocks as a page has words. */
    uint64_t counted =
        (bits >> (walk->layout->class_shift + CLASS_BITS)) % (walk->facts->page_bytes / WORD * 2);
    for (uint64_t group = 0; group * 64 < blocks; group++) {
        counted += (uint64_t)__builtin_popcountll(extent_used_bits(walk, extent, group));
    }
    return counted == blocks;
}

/* One that is active and has no class is on its way into use, or out of it. */
static bool is_active(const struct walk *walk, const struct extent *extent)
{
    return ((peek_word(extent->descriptor) >> walk->layout->state_shift) &
            walk->layout->state_mask) == 0;
}

/* False if the descriptor contradicts itself. */
static bool decode(const struct walk *walk, struct extent *extent)
{
    const struct facts *facts = walk->facts;
    uint64_t bits = peek_word(extent->descriptor);
    uint64_t bytes = extent->range.end - extent->range.start;

    extent->class = (uint8_t)(bits >> walk->layout->class_shift);
    extent->use = EXTENT_FREE;
    if (!is_active(walk, extent) || extent->class >= facts->classes) {
        return extent->class == facts->classes;
    }
    if ((bits & EXTENT_SLAB_BIT) == 0) {
        /* jemalloc's own profiler gives a small block an extent to itself. */
        extent->use = EXTENT_LARGE;
        uint64_t size = facts->class[extent->class].size;
        return size <= bytes &&
               (extent->class < facts->small_classes || bytes - size <= facts->page_bytes);
    }
    if (extent->class >= facts->small_classes || facts->class[extent->class].slab_bytes != bytes) {
        return false;
    }
    extent->use = EXTENT_SLAB;
    return is_sound_slab(walk, extent, bits);
}

/* A busy thread leaves at most one descriptor half written. */
static bool fits(struct walk *walk, const struct layout *layout)
{
    size_t odd = 0;
    size_t in_use = 0;
    walk->layout = layout;
    for (size_t i = 0; i < walk->extents.count && odd <= walk->busy_threads; i++) {
        struct extent extent = walk->extents.items[i];
        bool is_sound = decode(walk, &extent);
        odd += is_sound ? 0 : 1;
        in_use += is_sound && extent.use != EXTENT_FREE ? 1 : 0;
    }
    return odd <= walk->busy_threads && odd < in_use;
}

bool extents_decode(struct walk *walk, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (!fits(walk, &layouts[i])) {
            continue;
        }
        for (size_t j = 0; j < walk->extents.count; j++) {
            struct extent *extent = &walk->extents.items[j];
            extent->is_unsettled = !decode(walk, extent) || extent->is_unsettled ||
                                   (extent->use == EXTENT_FREE && is_active(walk, extent));
        }
        return true;
    }
    return error_set(err, ERROR_UNSUPPORTED, "its extents have an unknown layout, or are damaged");
}

struct extent *extents_at(const struct walk *walk, uint64_t address)
{
    size_t rank = ARRAY_RANK(&walk->extents, address);
    return rank > 0 && range_holds(walk->extents.items[rank - 1].range, address)
               ? &walk->extents.items[rank - 1]
               : NULL;
}

struct range extents_block_at(const struct walk *walk, uint64_t address)
{
    const struct extent *extent = extents_at(walk, address);
    if (extent == NULL || extent->use == EXTENT_FREE) {
        return (struct range){0};
    }
    if (extent->use == EXTENT_LARGE) {
        return extent_large_block(walk, extent);
    }
    uint64_t size = walk->facts->class[extent->class].size;
    uint64_t start = address - (address - extent->range.start) % size;
    return (struct range){start, start + size};
}

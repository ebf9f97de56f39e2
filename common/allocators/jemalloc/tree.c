/* jemalloc maps pages to the descriptors of their extents by a radix tree (rtree.h). Its root is a
 * global, and it is the only list that has full slabs and large blocks. It has two levels if
 * jemalloc was built on a machine with addresses of 48 bits, and three on one with 57.
 */
#include "common/allocators/jemalloc/walk.h"

enum {
    NARROW_BITS = 48,
    WIDE_BITS = 57,
    MAX_LEVELS = 3,
    ENTRY_TRIES = 16
};

struct level {
    unsigned shift; /* an address shifted by this is its place in a node */
    uint64_t entries;
    uint64_t entry_bytes;
};

struct tree {
    uint64_t root;
    unsigned address_bits;
    unsigned height;
    struct level levels[MAX_LEVELS]; /* from the root to the leaves */
    uint64_t read_bytes;             /* of the nodes below the root */
};

static struct tree shape_tree(const struct walk *walk, unsigned address_bits)
{
    struct tree tree = {.address_bits = address_bits,
                        .height = address_bits == NARROW_BITS ? 2 : MAX_LEVELS};
    unsigned page_shift = (unsigned)__builtin_ctzll(walk->facts->page_bytes);
    unsigned shift = address_bits;
    for (unsigned depth = 0; depth < tree.height; depth++) {
        unsigned bits = (shift - page_shift) / (tree.height - depth);
        shift -= bits;
        tree.levels[depth] = (struct level){shift, UINT64_C(1) << bits, WORD};
    }
    /* Wide addresses leave no room in a pointer for the size class. */
    tree.levels[tree.height - 1].entry_bytes *= address_bits == WIDE_BITS ? 2 : 1;
    return tree;
}

static bool is_leaf(const struct tree *tree, unsigned depth)
{
    return depth + 1 == tree->height;
}

static uint64_t node_bytes(const struct tree *tree, unsigned depth)
{
    return tree->levels[depth].entries * tree->levels[depth].entry_bytes;
}

static uint64_t place_of(const struct tree *tree, unsigned depth, uint64_t address)
{
    return (address >> tree->levels[depth].shift) & (tree->levels[depth].entries - 1);
}

/* A node of the next level, or a descriptor. */
static uint64_t entry_of(const struct tree *tree, unsigned depth, uint64_t node, uint64_t place)
{
    uint64_t word = peek_word(node + place * tree->levels[depth].entry_bytes);
    return is_leaf(tree, depth)
               ? align_down(word & ((UINT64_C(1) << tree->address_bits) - 1), EXTENT_ALIGNMENT)
               : word;
}

static struct range range_of(const struct walk *walk, uint64_t descriptor)
{
    uint64_t page = walk->facts->page_bytes;
    uint64_t start = align_down(peek_word(descriptor + EXTENT_ADDRESS), page);
    return (struct range){start, start + align_down(peek_word(descriptor + EXTENT_SIZE), page)};
}

static uint64_t page_named_by(const struct walk *walk, uint64_t descriptor)
{
    if (!walk_can_read(walk, descriptor, EXTENT_BITMAP)) {
        return 0;
    }
    struct range range = range_of(walk, descriptor);
    return range.start < range.end && walk_can_read(walk, range.start, 1) ? range.start : 0;
}

/* A node gives itself away by an entry that leads to a descriptor of that entry's own page.
 * Returns the page, or 0. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is at most MAX_LEVELS. */
static uint64_t prove_node(const struct walk *walk, const struct tree *tree, unsigned depth,
                           uint64_t node)
{
    if (node % EXTENT_ALIGNMENT != 0 || !metadata_holds(walk, node, node_bytes(tree, depth))) {
        return 0;
    }
    for (uint64_t i = 0, tries = 0; i < tree->levels[depth].entries && tries < ENTRY_TRIES; i++) {
        uint64_t entry = entry_of(tree, depth, node, i);
        if (entry == 0) {
            continue;
        }
        tries++;
        uint64_t page = is_leaf(tree, depth) ? page_named_by(walk, entry)
                                             : prove_node(walk, tree, depth + 1, entry);
        if (page != 0 && place_of(tree, depth, page) == i) {
            return page;
        }
    }
    return 0;
}

/* If the global at `slot` points to a node, a page of that node tells where the root starts. */
static void try_as_slot(const struct walk *walk, uint64_t slot, void *context)
{
    struct tree *tree = context;
    uint64_t page = tree->root == 0 ? prove_node(walk, tree, 1, peek_word(slot)) : 0;
    uint64_t root = slot - place_of(tree, 0, page) * WORD;
    if (page != 0 && range_holds(walk->module->range, root) &&
        node_bytes(tree, 0) <= walk->module->range.end - root) {
        tree->root = root;
    }
}

static uint64_t descriptor_of_page(const struct walk *walk, const struct tree *tree,
                                   uint64_t address)
{
    uint64_t node = address >> tree->address_bits == 0 ? tree->root : 0;
    for (unsigned depth = 0; depth < tree->height; depth++) {
        if (!walk_can_read(walk, node, node_bytes(tree, depth))) {
            return 0;
        }
        node = entry_of(tree, depth, node, place_of(tree, depth, address));
    }
    return node;
}

/* A core file may lack an extent's pages. Its size is then believed only if the tree agrees. */
static bool has_sound_size(const struct walk *walk, const struct tree *tree, uint64_t descriptor)
{
    struct range range = range_of(walk, descriptor);
    return range.start < range.end &&
           (maps_cover(&walk->image->maps, range.start, range.end - range.start) ||
            descriptor_of_page(walk, tree, range.end - 1) == descriptor);
}

/* An extent that is being split or merged may be missing. Its memory is then a root. */
static bool read_leaf(struct walk *walk, const struct tree *tree, uint64_t leaf, uint64_t first)
{
    const struct level *level = &tree->levels[tree->height - 1];
    for (uint64_t i = 0; i < level->entries; i++) {
        uint64_t descriptor = entry_of(tree, tree->height - 1, leaf, i);
        uint64_t address = first + (i << level->shift);
        size_t count = walk->extents.count;
        if (descriptor == 0 || (count > 0 && address < walk->extents.items[count - 1].range.end)) {
            continue;
        }
        if (!metadata_add(walk, descriptor)) {
            return false;
        }
        struct range range = range_of(walk, descriptor);
        if (range.start == address && has_sound_size(walk, tree, descriptor)) {
            WALK_PUSH(walk, extents, (struct extent){.range = range, .descriptor = descriptor});
            i += ((range.end - range.start) >> level->shift) - 1;
        }
    }
    return true;
}

/* A damaged node may name one child in all its entries, so the nodes that are read may together be
 * no larger than the metadata. */
static bool admit_node(struct walk *walk, struct tree *tree, uint64_t node, uint64_t bytes)
{
    if (!metadata_add(walk, node) || !metadata_holds(walk, node, bytes)) {
        return false;
    }
    uint64_t metadata_bytes = 0;
    for (size_t i = 0; i < walk->metadata.count; i++) {
        metadata_bytes += walk->metadata.items[i].end - walk->metadata.items[i].start;
    }
    tree->read_bytes += bytes;
    return tree->read_bytes <= metadata_bytes;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is at most MAX_LEVELS. */
static bool read_node(struct walk *walk, struct tree *tree, unsigned depth, uint64_t node,
                      uint64_t first)
{
    if (is_leaf(tree, depth)) {
        return read_leaf(walk, tree, node, first);
    }
    for (uint64_t i = 0; i < tree->levels[depth].entries; i++) {
        uint64_t child = entry_of(tree, depth, node, i);
        uint64_t address = first + (i << tree->levels[depth].shift);
        if (child != 0 && (!admit_node(walk, tree, child, node_bytes(tree, depth + 1)) ||
                           !read_node(walk, tree, depth + 1, child, address))) {
            return false;
        }
    }
    return true;
}

bool tree_find_extents(struct walk *walk, struct error *err)
{
    struct tree tree = shape_tree(walk, NARROW_BITS);
    metadata_each_global(walk, try_as_slot, &tree);
    if (tree.root == 0) {
        tree = shape_tree(walk, WIDE_BITS);
        metadata_each_global(walk, try_as_slot, &tree);
    }
    return (tree.root != 0 && read_node(walk, &tree, 0, tree.root, 0)) ||
           error_set(err, ERROR_UNSUPPORTED, "its tree of extents has an unknown layout");
}

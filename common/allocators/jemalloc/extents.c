/* Reads the descriptors of extents: jemalloc's edata_t (edata.h), which was extent_t until 5.3. */
#include "common/allocators/jemalloc/walk.h"

enum {
    CLASS_BITS = 8,
    LARGE_ALIGNMENT = 64
};

/* As in 5.3, and as in 5.2. */
static const struct layout layouts[] = {{17, 7, 20, false}, {16, 3, 18, true}};

uint64_t extent_used_bits(const struct walk *walk, const struct extent *extent, uint64_t group)
{
    uint64_t left = walk->facts->class[extent->class].slab_blocks - group * 64;
    uint64_t used = ~peek_word(extent->descriptor + EXTENT_BITMAP + group * WORD);
    return left < 64 ? used % (UINT64_C(1) << left) : used;
}

uint64_t extent_used_blocks(const struct walk *walk, const struct extent *extent)
{
    if (extent->use != EXTENT_SLAB) {
        return extent->use == EXTENT_LARGE ? 1 : 0;
    }
    uint64_t blocks = 0;
    for (uint64_t group = 0; group * 64 < walk->facts->class[extent->class].slab_blocks; group++) {
        blocks += (uint64_t)__builtin_popcountll(extent_used_bits(walk, extent, group));
    }
    return blocks;
}

unsigned extent_counted_class(const struct walk *walk, const struct extent *extent)
{
    unsigned first_large = walk->facts->small_classes;
    bool has_room = extent->range.end - extent->range.start >= walk->facts->class[first_large].size;
    return extent->use == EXTENT_LARGE && extent->class < first_large && has_room ? first_large
                                                                                  : extent->class;
}

/* Since 5.3.1 a large block may have fewer pages than its class. */
static uint64_t block_bytes(const struct walk *walk, const struct extent *extent)
{
    uint64_t size = walk->facts->class[extent->class].size;
    uint64_t bytes = extent->range.end - extent->range.start;
    return extent->class < walk->facts->small_classes || bytes <= walk->pad_bytes
               ? size
               : min_u64(size, bytes - walk->pad_bytes);
}

uint64_t extent_counted_bytes(const struct walk *walk, const struct extent *extent)
{
    unsigned class = extent_counted_class(walk, extent);
    return extent_used_blocks(walk, extent) *
           (class == extent->class ? block_bytes(walk, extent) : walk->facts->class[class].size);
}

/* The block starts at a random cache line of the extent's first page, unless that word is damaged.
 */
struct range extent_large_block(const struct walk *walk, const struct extent *extent)
{
    uint64_t start = align_down(peek_word(extent->descriptor + EXTENT_ADDRESS), LARGE_ALIGNMENT);
    return (struct range){start,
                          start + min_u64(block_bytes(walk, extent), extent->range.end - start)};
}

static bool is_sound_slab(const struct walk *walk, const struct extent *extent, uint64_t bits)
{
    uint64_t blocks = walk->facts->class[extent->class].slab_blocks;
    /* The field can count as many blocks as a page has words. */
    uint64_t counted =
        (bits >> (walk->layout->class_shift + CLASS_BITS)) % (walk->facts->page_bytes / WORD * 2);
    return counted + extent_used_blocks(walk, extent) == blocks;
}

static bool is_sound_large(const struct walk *walk, const struct extent *extent)
{
    const struct facts *facts = walk->facts;
    uint64_t bytes = extent->range.end - extent->range.start;
    /* jemalloc's own profiler gives a small block an extent to itself. */
    if (extent->class < facts->small_classes) {
        return facts->class[extent->class].size <= bytes;
    }
    uint64_t offset = peek_word(extent->descriptor + EXTENT_ADDRESS) - extent->range.start;
    return offset <= walk->pad_bytes && offset % LARGE_ALIGNMENT == 0 &&
           bytes - walk->pad_bytes > facts->class[extent->class - 1].size &&
           bytes - walk->pad_bytes <= facts->class[extent->class].size;
}

/* False if the descriptor contradicts itself. */
static bool decode(const struct walk *walk, struct extent *extent)
{
    const struct facts *facts = walk->facts;
    uint64_t bits = peek_word(extent->descriptor);
    uint64_t bytes = extent->range.end - extent->range.start;

    extent->class = (uint8_t)(bits >> walk->layout->class_shift);
    extent->state = (uint8_t)((bits >> walk->layout->state_shift) & walk->layout->state_mask);
    extent->use = EXTENT_FREE;
    /* One that is active and has no class is on its way into use, or out of it. */
    if (extent->state != STATE_ACTIVE || extent->class >= facts->classes) {
        return extent->class == facts->classes;
    }
    if ((bits & EXTENT_SLAB_BIT) == 0) {
        extent->use = EXTENT_LARGE;
        return is_sound_large(walk, extent);
    }
    if (extent->class >= facts->small_classes || facts->class[extent->class].slab_bytes != bytes) {
        return false;
    }
    extent->use = EXTENT_SLAB;
    return is_sound_slab(walk, extent, bits);
}

struct fit {
    size_t misfits;
    size_t in_use;
    size_t short_blocks; /* that have fewer pages than their class */
};

static struct fit try_pad(struct walk *walk, uint64_t pad_bytes)
{
    struct fit fit = {0};
    walk->pad_bytes = pad_bytes;
    for (size_t i = 0; i < walk->extents.count && fit.misfits <= walk->busy_threads; i++) {
        struct extent extent = walk->extents.items[i];
        if (!decode(walk, &extent)) {
            fit.misfits++;
        } else if (extent.use != EXTENT_FREE) {
            fit.in_use++;
            fit.short_blocks +=
                block_bytes(walk, &extent) < walk->facts->class[extent.class].size ? 1 : 0;
        }
    }
    return fit;
}

/* A busy thread leaves at most one descriptor half written. If large blocks fit both with a pad
 * and without, they must be exactly of their classes in one of these ways. */
static bool fits(struct walk *walk, const struct layout *layout)
{
    walk->layout = layout;
    struct fit padded = try_pad(walk, walk->facts->page_bytes);
    struct fit bare = try_pad(walk, 0);
    bool is_tie = padded.misfits == bare.misfits;
    bool has_pad = is_tie ? padded.short_blocks == 0 : padded.misfits < bare.misfits;
    struct fit fit = has_pad ? padded : bare;
    walk->pad_bytes = has_pad ? walk->facts->page_bytes : 0;
    return fit.misfits <= walk->busy_threads && fit.misfits < fit.in_use &&
           (!is_tie || fit.short_blocks == 0);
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
                                   (extent->use == EXTENT_FREE && extent->state == STATE_ACTIVE);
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

#include "cli/sources/shadow.h"

#include "cli/memory/huge_pages.h"
#include "common/heap/index.h"
#include "common/heap/pages.h"
#include "common/heap/progress.h"

enum {
    /* A slab must have this much free for a group's values, and for reading the last as a word. */
    GROUP_ROOM_BYTES = SHADOW_GROUP_BYTES,
    MIN_SLAB_BYTES = 64 * 1024,
    MAX_SLAB_BYTES = 16 * 1024 * 1024
};

struct shadow_part shadow_recent;

static struct {
    ARRAY(struct shadow_part) parts; /* by address */
    struct shadow_group *groups;
    ARRAY(unsigned char *) slabs;
    size_t slab_bytes;
    size_t used_bytes; /* of the last slab */
} shadow;

void shadow_free(void)
{
    for (size_t i = 0; i < shadow.slabs.count; i++) {
        memory_free(shadow.slabs.items[i]);
    }
    ARRAY_FREE(&shadow.slabs);
    ARRAY_FREE(&shadow.parts);
    memory_free(shadow.groups);
    memset(&shadow, 0, sizeof shadow);
    shadow_recent = (struct shadow_part){0};
}

bool shadow_find_part(uint64_t address)
{
    size_t rank = ARRAY_RANK(&shadow.parts, address);
    if (rank == 0 || address >= shadow.parts.items[rank - 1].range.end) {
        return false;
    }
    shadow_recent = shadow.parts.items[rank - 1];
    return true;
}

static unsigned char *make_room(void)
{
    if (shadow.slab_bytes - shadow.used_bytes < GROUP_ROOM_BYTES) {
        size_t bytes = min_u64(max_u64(2 * shadow.slab_bytes, MIN_SLAB_BYTES), MAX_SLAB_BYTES);
        unsigned char *slab = huge_pages_alloc(bytes, 1);
        if (slab == NULL || !ARRAY_PUSH(&shadow.slabs, slab)) {
            memory_free(slab);
            return NULL;
        }
        shadow.slab_bytes = bytes;
        shadow.used_bytes = 0;
    }
    return shadow.slabs.items[shadow.slabs.count - 1] + shadow.used_bytes;
}

static bool fill_group(struct block_index *index, struct shadow_group *group, uint64_t address)
{
    unsigned char *values = make_room();
    if (values == NULL) {
        return false;
    }
    const uint64_t *words = peek_view(address, SHADOW_GROUP_BYTES);
    struct range bounds = index->bounds;
    size_t used = 0;
    uint64_t pointers = 0;
    for (unsigned i = 0; i < SHADOW_GROUP_BYTES / sizeof *words; i++) {
        if (range_holds(bounds, words[i]) && index_region_of(index, words[i]) != NULL) {
            memcpy(values + used, &words[i], sizeof words[i]);
            used += SHADOW_VALUE_BYTES;
            pointers |= UINT64_C(1) << i;
        }
    }
    *group = (struct shadow_group){pointers, values};
    shadow.used_bytes += used;
    return true;
}

static bool fill_part(struct block_index *index, struct range whole, struct shadow_group *groups)
{
    struct pages pages;
    pages_open(&pages, true);
    struct range rest = whole;
    struct range run;
    bool ok = true;
    while (ok && pages_next_run(&pages, &rest, MIB, &run)) {
        for (uint64_t at = run.start; ok && at < run.end; at += SHADOW_GROUP_BYTES) {
            ok = fill_group(index, &groups[(at - whole.start) / SHADOW_GROUP_BYTES], at);
        }
        progress_report(5, 5, 0, 1);
    }
    pages_close(&pages);
    return ok && ARRAY_PUSH(&shadow.parts, (struct shadow_part){whole, groups});
}

/* A block that has a region to itself is large, and is read in order anyway. */
static bool list_small_blocks(const struct block_index *index, range_list *ranges)
{
    for (size_t i = 0; i < index->regions.count; i++) {
        const struct index_region *region = &index->regions.items[i];
        struct range range = {align_down(region->range.start, SHADOW_GROUP_BYTES),
                              align_up(region->range.end, SHADOW_GROUP_BYTES)};
        if (region->shift != INDEX_LONE_SHIFT && !ARRAY_PUSH(ranges, range)) {
            return false;
        }
    }
    ranges_merge(ranges);
    return true;
}

void shadow_build(struct block_index *index)
{
    shadow_free();
    range_list ranges = {0};
    bool ok = index->bounds.end >> 8 * SHADOW_VALUE_BYTES == 0 && list_small_blocks(index, &ranges);
    size_t count = 0;
    for (size_t i = 0; i < ranges.count; i++) {
        count += (ranges.items[i].end - ranges.items[i].start) / SHADOW_GROUP_BYTES;
    }
    shadow.groups = ok ? huge_pages_alloc(count + 1, sizeof *shadow.groups) : NULL;
    struct shadow_group *groups = shadow.groups;
    ok = groups != NULL;
    for (size_t i = 0; ok && i < ranges.count; i++) {
        ok = fill_part(index, ranges.items[i], groups);
        groups += (ranges.items[i].end - ranges.items[i].start) / SHADOW_GROUP_BYTES;
    }
    ARRAY_FREE(&ranges);
}

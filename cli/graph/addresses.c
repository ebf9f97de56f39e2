/* A binary search for each of many millions of pointers would wait for memory at every step. So
 * targets_resolve() cuts each zone into equal buckets of a few blocks, and notes the first block of
 * each. A target then costs two reads, and those of a whole batch are under way at once. Where the
 * blocks lie unevenly and fill a bucket with many, a binary search narrows it down first.
 */
#include "cli/graph/addresses.h"

#include "cli/memory/huge_pages.h"

#define ZONE_BYTES (UINT64_C(1) << 32)

enum {
    /* A bucket has at most this many blocks on average. */
    BUCKET_BLOCKS = 8,
    /* This many addresses are compared at once, without a branch. */
    WINDOW = 12,
    BATCH = 64,
};

/* The buckets of one zone. A zone without blocks has none. */
struct directory {
    uint32_t lowest;
    uint32_t shift;
    uint32_t buckets;
    uint32_t *first_block; /* for each bucket, and one more */
};

bool addresses_push(struct addresses *addresses, uint64_t address)
{
    uint32_t block = (uint32_t)addresses->lows.count;
    struct zone fresh = {align_down(address, ZONE_BYTES), block, block};
    bool is_new =
        block == 0 || addresses->zones.items[addresses->zones.count - 1].start != fresh.start;
    if (!ARRAY_RESERVE(&addresses->lows, (size_t)block + 1) ||
        (is_new && !ARRAY_PUSH(&addresses->zones, fresh))) {
        return false;
    }
    addresses->lows.items[addresses->lows.count++] = (uint32_t)address;
    addresses->zones.items[addresses->zones.count - 1].end_block++;
    return true;
}

uint64_t addresses_get(const struct addresses *addresses, uint32_t block)
{
    const struct zone *zone = addresses->zones.items;
    for (size_t count = addresses->zones.count; count > 1; count -= count / 2) {
        zone += zone[count / 2].first_block <= block ? count / 2 : 0;
    }
    return zone->start + addresses->lows.items[block];
}

/* Narrows a range of blocks down to `max_count`, keeping the last that starts at or below `low`. */
static inline void narrow(const uint32_t *lows, uint32_t low, uint32_t max_count, uint32_t *first,
                          uint32_t *count)
{
    for (; *count > max_count; *count -= *count / 2) {
        *first += lows[*first + *count / 2] <= low ? *count / 2 : 0;
    }
}

uint32_t addresses_find(const struct addresses *addresses, uint64_t address)
{
    size_t rank = ARRAY_RANK(&addresses->zones, address);
    if (rank == 0) {
        return NO_NODE;
    }
    const struct zone *zone = &addresses->zones.items[rank - 1];
    uint32_t low = (uint32_t)min_u64(address - zone->start, UINT32_MAX);
    uint32_t block = zone->first_block;
    uint32_t count = zone->end_block - block;
    narrow(addresses->lows.items, low, 1, &block, &count);
    if (addresses->lows.items[block] <= low) {
        return block;
    }
    return block > 0 ? block - 1 : NO_NODE;
}

void addresses_free(struct addresses *addresses)
{
    ARRAY_FREE(&addresses->lows);
    ARRAY_FREE(&addresses->zones);
}

bool targets_enter_zone(struct targets *targets, uint64_t address)
{
    uint64_t start = align_down(address, ZONE_BYTES);
    uint64_t *position = id_map_slot(&targets->by_start, start / ZONE_BYTES + 1);
    if (position == NULL || (*position == 0 && !ARRAY_PUSH(&targets->starts, start))) {
        return false;
    }
    *position = *position != 0 ? *position : targets->starts.count;
    targets->recent = (uint32_t)(*position - 1);
    return true;
}

static bool build_directory(const struct addresses *addresses, uint64_t start,
                            struct directory *directory)
{
    size_t rank = ARRAY_RANK(&addresses->zones, start);
    if (rank == 0 || addresses->zones.items[rank - 1].start != start) {
        return true;
    }
    const struct zone *zone = &addresses->zones.items[rank - 1];
    const uint32_t *lows = addresses->lows.items;
    uint32_t lowest = lows[zone->first_block];
    uint32_t span = lows[zone->end_block - 1] - lowest;
    uint32_t shift = 0;
    while (span >> shift > (zone->end_block - zone->first_block) / (BUCKET_BLOCKS / 2) + 1) {
        shift++;
    }
    uint32_t buckets = (span >> shift) + 1;
    uint32_t *first_block = huge_pages_alloc((size_t)buckets + 1, sizeof *first_block);
    if (first_block == NULL) {
        return false;
    }
    /* A bucket starts where the one before it ends, or, if that is empty, where that starts. */
    first_block[0] = zone->first_block;
    for (uint32_t block = zone->first_block; block < zone->end_block; block++) {
        first_block[((lows[block] - lowest) >> shift) + 1] = block + 1;
    }
    for (uint32_t bucket = 1; bucket <= buckets; bucket++) {
        first_block[bucket] = (uint32_t)max_u64(first_block[bucket], first_block[bucket - 1]);
    }
    *directory = (struct directory){lowest, shift, buckets, first_block};
    return true;
}

static inline uint32_t find_in_bucket(const uint32_t *lows, const uint32_t *bucket, uint32_t low)
{
    uint32_t first = bucket[0];
    uint32_t count = bucket[1] - first;
    narrow(lows, low, WINDOW, &first, &count);
    const uint32_t *window = &lows[first];
    uint32_t below = 0;
    for (uint32_t i = 0; i < WINDOW; i++) {
        below += (uint32_t)(window[i] < low) & (uint32_t)(i < count);
    }
    return below < count && window[below] == low ? first + below : NO_NODE;
}

static void resolve_batch(const struct targets *targets, const struct directory *directories,
                          const uint32_t *blocks, size_t done, uint32_t *lows)
{
    static const uint32_t empty[2] = {0};
    const uint32_t *buckets[BATCH];
    size_t count = min_u64(targets->zone_of.count - done, BATCH);
    for (size_t i = 0; i < count; i++) {
        const struct directory *directory = &directories[packed_get(&targets->zone_of, done + i)];
        uint32_t bucket = (lows[done + i] - directory->lowest) >> directory->shift;
        buckets[i] = bucket < directory->buckets ? &directory->first_block[bucket] : empty;
        __builtin_prefetch(buckets[i]);
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&blocks[buckets[i][0]]);
        __builtin_prefetch(&blocks[buckets[i][0] + WINDOW - 1]);
    }
    for (size_t i = 0; i < count; i++) {
        lows[done + i] = find_in_bucket(blocks, buckets[i], lows[done + i]);
    }
}

bool targets_resolve(const struct targets *targets, struct addresses *addresses, uint32_t *lows)
{
    size_t blocks = addresses->lows.count;
    struct directory *directories = memory_alloc(targets->starts.count * sizeof *directories);
    /* A window may reach past the last block. */
    bool ok = directories != NULL && HUGE_PAGES_FIT(&addresses->lows, WINDOW);
    if (ok) {
        memset(&addresses->lows.items[blocks], 0, WINDOW * sizeof *lows);
    }
    for (size_t i = 0; ok && i < targets->starts.count; i++) {
        ok = build_directory(addresses, targets->starts.items[i], &directories[i]);
    }
    for (size_t done = 0; ok && done < targets->zone_of.count; done += BATCH) {
        resolve_batch(targets, directories, addresses->lows.items, done, lows);
    }
    for (size_t i = 0; directories != NULL && i < targets->starts.count; i++) {
        memory_free(directories[i].first_block);
    }
    memory_free(directories);
    return ok;
}

void targets_free(struct targets *targets)
{
    packed_free(&targets->zone_of);
    ARRAY_FREE(&targets->starts);
    id_map_free(&targets->by_start);
}

/* The addresses of a heap's blocks, and of what they point to, in about four bytes each.
 *
 * The address space is cut into zones of 4 GiB. An address is kept as its low half, and its zone is
 * kept apart. Both structures start zeroed.
 */
#pragma once

#include "cli/graph/packed.h"
#include "common/id_map.h"

#define NO_NODE UINT32_MAX

struct zone {
    uint64_t start;
    uint32_t first_block;
    uint32_t end_block;
};

struct addresses {
    ARRAY(uint32_t) lows;     /* by block */
    ARRAY(struct zone) zones; /* those that have blocks, in order */
};

/* The zones of a series of addresses whose blocks may be still to come. */
struct targets {
    struct packed zone_of;  /* for each address, an index into `starts` */
    ARRAY(uint64_t) starts; /* in the order of their first mention */
    struct id_map by_start;
    uint32_t recent;
};

/* Adds the next block, which lies above all the others. False when memory runs out. */
bool addresses_push(struct addresses *addresses, uint64_t address);
uint64_t addresses_get(const struct addresses *addresses, uint32_t block);
/* Returns the last block that starts at or below `address`, or NO_NODE. */
uint32_t addresses_find(const struct addresses *addresses, uint64_t address);
void addresses_free(struct addresses *addresses);

/* Makes `recent` the zone of `address`. False when memory runs out. */
bool targets_enter_zone(struct targets *targets, uint64_t address);

/* Keeps the zone of one more address; the caller keeps its low half. */
static inline bool targets_push(struct targets *targets, uint64_t address)
{
    bool is_recent =
        targets->starts.count > 0 && (targets->starts.items[targets->recent] ^ address) >> 32 == 0;
    return (is_recent || targets_enter_zone(targets, address)) &&
           packed_push(&targets->zone_of, targets->recent);
}

/* Replaces the low half of each target, in `lows`, with the block that starts there, or with
 * NO_NODE. False when memory runs out. */
bool targets_resolve(const struct targets *targets, struct addresses *addresses, uint32_t *lows);
void targets_free(struct targets *targets);

#include "cli/memory/guard.h"

#include <jansson.h>
#include <stdlib.h>

#include "cli/memory/own_memory.h"
#include "common/array.h"
#include "common/os/limit.h"
#include "common/units.h"

/* This much is never refused, so that trim and the other small commands work at the very limit. */
#define ALLOWANCE_BYTES (4 * MIB)
/* The room is read again whenever we have grown by this much. */
#define STEP_BYTES (2 * MIB)
#define LARGE_BYTES (256 * KIB)
/* From this size on, realloc() moves pages and needs no second copy. */
#define REMAPPED_BYTES (32 * MIB)
#define MIN_RESERVE_BYTES (8 * MIB)
#define MAX_RESERVE_BYTES (64 * MIB)

enum {
    RESERVE_DIVISOR = 32,
    HEADER_BYTES = 8,
    REFUSALS_PER_READING = 1024
};

static struct {
    bool is_on;
    bool has_refused_json;
    unsigned refusals_left; /* of small requests, before the room is read again */
    uint64_t held_bytes;
    uint64_t large_bytes; /* the part of that which may be untouched */
    uint64_t approved_bytes;
    uint64_t set_aside_bytes;
} guard;

/* Small requests may use half of the reserve, so that an answer can still be put together after a
 * large one has been refused. */
static uint64_t read_room(bool for_large)
{
    /* The reading takes a little memory itself. */
    bool was_on = guard.is_on;
    guard.is_on = false;
    struct memory_limit limit = limit_read();
    uint64_t untouched = min_u64(own_memory_untouched_bytes(), guard.large_bytes);
    guard.is_on = was_on;
    uint64_t reserve =
        max_u64(MIN_RESERVE_BYTES, min_u64(limit.limit_bytes / RESERVE_DIVISOR, MAX_RESERVE_BYTES));
    uint64_t kept = untouched + (for_large ? reserve + guard.set_aside_bytes : reserve / 2);
    return limit.room_bytes - min_u64(kept, limit.room_bytes);
}

static bool admit(uint64_t size)
{
    uint64_t approved = max_u64(guard.approved_bytes, ALLOWANCE_BYTES);
    if (!guard.is_on || (size <= approved && guard.held_bytes <= approved - size)) {
        return true;
    }
    bool is_large = size >= LARGE_BYTES;
    if (!is_large && guard.refusals_left > 0) {
        guard.refusals_left--;
        return false;
    }
    uint64_t room = read_room(is_large);
    if (room < size) {
        guard.refusals_left = is_large ? 0 : REFUSALS_PER_READING;
        return false;
    }
    guard.approved_bytes = guard.held_bytes + size + min_u64(room - size, STEP_BYTES);
    return true;
}

static void count_taken(size_t size)
{
    guard.held_bytes += size > 0 ? size + HEADER_BYTES : 0;
    guard.large_bytes += size >= LARGE_BYTES ? size : 0;
}

static void count_returned(size_t size)
{
    guard.held_bytes -= size > 0 ? min_u64(size + HEADER_BYTES, guard.held_bytes) : 0;
    if (size >= LARGE_BYTES) {
        guard.large_bytes -= min_u64(size, guard.large_bytes);
        guard.refusals_left = 0;
    }
    guard.approved_bytes = min_u64(guard.approved_bytes, guard.held_bytes + STEP_BYTES);
}

void *memory_alloc(size_t size)
{
    void *block = admit(size) ? calloc(1, size > 0 ? size : 1) : NULL;
    count_taken(own_memory_of_block(block));
    return block;
}

void *memory_resize(void *block, size_t size)
{
    size_t before = own_memory_of_block(block);
    if (size > before && !admit(before >= REMAPPED_BYTES ? size - before : size)) {
        return NULL;
    }
    void *moved = realloc(block, size > 0 ? size : 1);
    if (moved != NULL) {
        count_taken(own_memory_of_block(moved));
        count_returned(before);
    }
    return moved;
}

void memory_free(void *block)
{
    count_returned(own_memory_of_block(block));
    free(block);
}

static void *alloc_for_json(size_t size)
{
    void *block = memory_resize(NULL, size);
    guard.has_refused_json = guard.has_refused_json || block == NULL;
    return block;
}

void memory_start_guard(void)
{
    own_memory_offer_as_victim();
    json_set_alloc_funcs(alloc_for_json, memory_free);
    guard.is_on = true;
}

void memory_set_aside(uint64_t bytes)
{
    guard.set_aside_bytes = bytes;
}

uint64_t memory_room(void)
{
    return read_room(true);
}

bool memory_check_json(struct error *err)
{
    bool is_whole = !guard.has_refused_json;
    guard.has_refused_json = false;
    return is_whole || error_no_memory(err);
}

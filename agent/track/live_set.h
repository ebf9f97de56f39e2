/* The sampled blocks that have not been freed. There is one set. Hooks may call all but
 * live_set_open() and live_set_close(), between the two.
 */
#pragma once

#include <stddef.h>

#include "agent/track/latch.h"

enum {
    LIVE_SET_MAX_CAPACITY = LATCH_VALUE_MASK
};

struct sample {
    uint64_t address;
    uint64_t size;
    uint32_t site;
    uint32_t time; /* see sampler_now() */
};

/* How many samples have each hash. A count that reaches the maximum stays there. Its place and its
 * size are fixed, since reading those would double the cost of a free(). */
extern _Atomic uint8_t live_filter[UINT16_MAX + 1] __attribute__((visibility("hidden")));

static inline _Atomic uint8_t *live_set_count(uint64_t address)
{
    /* About (address >> 4) + (address >> 13): neighbouring blocks share a cache line here, and
     * aligned ones still spread. */
    return &live_filter[(uint32_t)address * 4107U >> 16];
}

/* The whole cost of most frees. At any time. */
__attribute__((no_sanitize("thread"))) static inline bool live_set_may_hold(const void *block)
{
    /* Not an atomic load, which gcc will not fold into the comparison. A byte cannot tear, and the
     * block's own count was raised before the block could reach this thread. */
    return __builtin_expect(*(const uint8_t *)live_set_count((uintptr_t)block) != 0, 0);
}

/* A closer look, for a set so large that the filter lets most addresses by. From the first
 * live_set_open() on, at any time. */
bool live_set_likely_holds(uint64_t address);

/* For a block that is about to be added. */
void live_set_prefetch(uint64_t address);

/* With `takes_all`, every block will be a sample, and the filter lets all addresses by. */
bool live_set_open(size_t capacity, bool takes_all);
bool live_set_takes_all(void);
void live_set_close(void);

/* `stripe` is any number that differs between threads. Replaces a sample whose free was not seen.
 * False if the set is full. */
bool live_set_add(const struct sample *sample, unsigned stripe);
bool live_set_remove(uint64_t address, struct sample *removed, unsigned stripe);
/* `visit` runs under a latch, and must be short. */
void live_set_each(void (*visit)(void *context, const struct sample *sample), void *context);
/* For a snapshot: these take no latch, which a stopped thread may hold. */
const struct sample *live_set_find_frozen(uint64_t address);
void live_set_each_frozen(void (*visit)(void *context, const struct sample *sample), void *context);

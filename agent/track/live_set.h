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

/* Each free() looks at its bucket with no lock, so the buckets are never unmapped. */
struct live_filter {
    latch *buckets;
    _Atomic uint64_t mask;
};

extern struct live_filter live_filter;

static inline latch *live_set_bucket(uint64_t address)
{
    /* Neighbouring blocks have neighbouring buckets, which keeps those in the cache. */
    return &live_filter.buckets[(address >> 4 ^ address >> 21) &
                                atomic_load_explicit(&live_filter.mask, memory_order_relaxed)];
}

/* From the first live_set_open() on, at any time. */
static inline bool live_set_may_hold(const void *block)
{
    return atomic_load_explicit(live_set_bucket((uintptr_t)block), memory_order_relaxed) != 0;
}

bool live_set_open(size_t capacity);
void live_set_close(void);

/* `stripe` is any number that differs between threads. Replaces a sample whose free was not seen.
 * False if the set is full. */
bool live_set_add(const struct sample *sample, unsigned stripe);
bool live_set_remove(uint64_t address, struct sample *removed, unsigned stripe);
/* `visit` runs under a latch, and must be short. */
void live_set_each(void (*visit)(void *context, const struct sample *sample), void *context);
/* For a snapshot: it takes no latch, which a stopped thread may hold. */
const struct sample *live_set_find_still(uint64_t address);

/* A hash table with chains. A bucket is one word, with its latch and the number of its first node.
 * The nodes come from one array, and freed ones wait on several lock-free stacks, so that threads
 * seldom touch the same one. A counting filter in front lets most calls of free() skip the table.
 */
#include "agent/track/live_set.h"

#include "agent/runtime/mapper.h"
#include "common/array.h"
#include "common/heap/peek.h"
#include "common/os/system.h"

enum {
    MAX_BUCKETS = 1 << 22,
    MIN_BUCKETS = 1 << 16,
    STRIPES = 8
};

struct node {
    struct sample sample;
    _Atomic uint32_t next;
};

/* A stack of unused nodes: the top one, under a count of changes that defeats the ABA problem. */
struct stripe {
    _Alignas(64) _Atomic uint64_t top;
};

_Atomic uint8_t live_filter[UINT16_MAX + 1];
static latch *buckets; /* never unmapped, since a free() looks at its own with no lock */
static _Atomic uint64_t bucket_mask;
static struct node *nodes; /* node 0 ends a list */
static bool is_filter_full;
static size_t node_capacity;
static _Atomic uint64_t used_nodes;
static struct stripe stripes[STRIPES];

static latch *bucket_of(uint64_t address)
{
    /* Neighbouring blocks have neighbouring buckets, which keeps those in the cache. */
    return &buckets[(address >> 5 ^ address >> 22) &
                    atomic_load_explicit(&bucket_mask, memory_order_relaxed)];
}

bool live_set_likely_holds(uint64_t address)
{
    return atomic_load_explicit(bucket_of(address), memory_order_relaxed) != 0;
}

void live_set_prefetch(uint64_t address)
{
    __builtin_prefetch(bucket_of(address), 1);
}

static void count_in_filter(uint64_t address, int change)
{
    if (is_filter_full) {
        return;
    }
    _Atomic uint8_t *count = live_set_count(address);
    uint8_t seen = atomic_load_explicit(count, memory_order_relaxed);
    while (seen != UINT8_MAX &&
           !atomic_compare_exchange_weak(count, &seen, (uint8_t)(seen + change))) {
    }
}

bool live_set_open(size_t capacity, bool takes_all)
{
    if (buckets == NULL) {
        char *block = memory_alloc(MAX_BUCKETS * sizeof(latch) + system_page_size());
        buckets =
            block != NULL ? peek_pointer(align_up((uintptr_t)block, system_page_size())) : NULL;
    }
    nodes = buckets != NULL ? memory_alloc((capacity + 1) * sizeof *nodes) : NULL;
    if (nodes == NULL) {
        return false;
    }
    uint64_t count = MIN_BUCKETS;
    while (count < MAX_BUCKETS && count * 4 < capacity) {
        count *= 2;
    }
    bucket_mask = count - 1;
    is_filter_full = takes_all;
    for (size_t i = 0; takes_all && i < COUNT_OF(live_filter); i++) {
        atomic_store_explicit(&live_filter[i], UINT8_MAX, memory_order_relaxed);
    }
    node_capacity = capacity;
    used_nodes = 0;
    for (size_t i = 0; i < STRIPES; i++) {
        stripes[i].top = 0;
    }
    return true;
}

bool live_set_takes_all(void)
{
    return is_filter_full;
}

void live_set_close(void)
{
    /* Locked memory cannot be dropped, only cleared. */
    if (buckets != NULL && !mapper_discard(buckets, MAX_BUCKETS * sizeof(latch))) {
        for (uint64_t i = 0; i <= bucket_mask; i++) {
            latch_give(&buckets[i], 0);
        }
    }
    for (size_t i = 0; i < COUNT_OF(live_filter); i++) {
        if (live_filter[i] != 0) {
            atomic_store_explicit(&live_filter[i], 0, memory_order_relaxed);
        }
    }
    bucket_mask = 0;
    memory_free(nodes);
    nodes = NULL;
}

static uint32_t next_of(uint32_t node)
{
    return atomic_load_explicit(&nodes[node].next, memory_order_relaxed);
}

static void set_next(uint32_t node, uint32_t next)
{
    atomic_store_explicit(&nodes[node].next, next, memory_order_relaxed);
}

static uint64_t with_top(uint64_t before, uint32_t node)
{
    return ((before >> 32) + 1) << 32 | node;
}

/* Others' stripes come before fresh nodes, or a thread that only allocates would touch them all. */
static uint32_t take_node(unsigned stripe)
{
    for (unsigned i = 0; i < STRIPES; i++) {
        _Atomic uint64_t *top = &stripes[(stripe + i) % STRIPES].top;
        for (uint64_t seen = *top; (uint32_t)seen != 0;) {
            if (atomic_compare_exchange_weak(top, &seen, with_top(seen, next_of((uint32_t)seen)))) {
                return (uint32_t)seen;
            }
        }
    }
    uint64_t fresh = atomic_fetch_add(&used_nodes, 1) + 1;
    return fresh <= node_capacity ? (uint32_t)fresh : 0;
}

static void give_node(uint32_t node, unsigned stripe)
{
    _Atomic uint64_t *top = &stripes[stripe % STRIPES].top;
    uint64_t seen = *top;
    do {
        set_next(node, (uint32_t)seen);
    } while (!atomic_compare_exchange_weak(top, &seen, with_top(seen, node)));
}

static uint32_t find(uint32_t node, uint64_t address, uint32_t *previous)
{
    for (*previous = 0; node != 0 && nodes[node].sample.address != address; node = next_of(node)) {
        *previous = node;
    }
    return node;
}

bool live_set_add(const struct sample *sample, unsigned stripe)
{
    latch *bucket = bucket_of(sample->address);
    uint32_t head = 0;
    uint32_t previous = 0;
    if (!latch_take(bucket, &head)) {
        return false;
    }
    uint32_t node = find(head, sample->address, &previous);
    if (node == 0 && (node = take_node(stripe)) != 0) {
        count_in_filter(sample->address, 1);
        set_next(node, head);
        head = node;
    }
    if (node != 0) {
        nodes[node].sample = *sample;
    }
    latch_give(bucket, head);
    return node != 0;
}

bool live_set_remove(uint64_t address, struct sample *removed, unsigned stripe)
{
    latch *bucket = bucket_of(address);
    uint32_t head = 0;
    uint32_t previous = 0;
    if (!latch_take(bucket, &head)) {
        return false;
    }
    uint32_t node = find(head, address, &previous);
    if (node != 0) {
        *removed = nodes[node].sample;
        if (previous != 0) {
            set_next(previous, next_of(node));
        } else {
            head = next_of(node);
        }
    }
    latch_give(bucket, head);
    if (node != 0) {
        count_in_filter(address, -1);
        give_node(node, stripe);
    }
    return node != 0;
}

void live_set_each(void (*visit)(void *context, const struct sample *sample), void *context)
{
    for (uint64_t i = 0; i <= bucket_mask; i++) {
        uint32_t head = 0;
        if (atomic_load_explicit(&buckets[i], memory_order_relaxed) != 0 &&
            latch_take(&buckets[i], &head)) {
            for (uint32_t node = head; node != 0; node = next_of(node)) {
                visit(context, &nodes[node].sample);
            }
            latch_give(&buckets[i], head);
        }
    }
}

const struct sample *live_set_find_frozen(uint64_t address)
{
    uint32_t previous = 0;
    uint32_t node = find(*bucket_of(address) & LATCH_VALUE_MASK, address, &previous);
    return node != 0 ? &nodes[node].sample : NULL;
}

void live_set_each_frozen(void (*visit)(void *context, const struct sample *sample), void *context)
{
    for (uint64_t i = 0; i <= bucket_mask; i++) {
        for (uint32_t node = buckets[i] & LATCH_VALUE_MASK; node != 0; node = next_of(node)) {
            visit(context, &nodes[node].sample);
        }
    }
}

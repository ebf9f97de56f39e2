#include "agent/track/stack_table.h"

#include <string.h>

#include "common/array.h"

enum {
    SLOTS = 2 * STACK_TABLE_CAPACITY,
    FRAME_CAPACITY = 32 * STACK_TABLE_CAPACITY
};

/* Pages cost nothing until they are written, and all but `slots` fill from the front. */
struct stack_table {
    _Atomic uint64_t site_count;
    _Atomic uint64_t frame_count;
    _Atomic uint32_t slots[SLOTS];
    struct site sites[STACK_TABLE_CAPACITY];
    uint64_t frames[FRAME_CAPACITY];
};

struct stack_table *stack_table_new(void)
{
    return memory_alloc(sizeof(struct stack_table));
}

void stack_table_free(struct stack_table *table)
{
    memory_free(table);
}

static bool is_same(const struct site *site, const struct call_stack *stack, enum site_kind kind)
{
    return site->hash == stack->hash && site->kind == kind && site->depth == stack->depth &&
           memcmp(site->frames, stack->frames, stack->depth * sizeof stack->frames[0]) == 0;
}

static uint32_t add_site(struct stack_table *table, const struct call_stack *stack,
                         enum site_kind kind)
{
    uint64_t first = atomic_fetch_add(&table->frame_count, stack->depth);
    uint64_t id = first + stack->depth <= FRAME_CAPACITY
                      ? atomic_fetch_add(&table->site_count, 1) + 1
                      : STACK_TABLE_CAPACITY;
    if (id >= STACK_TABLE_CAPACITY) {
        return 0;
    }
    struct site *site = &table->sites[id];
    site->frames =
        memcpy(&table->frames[first], stack->frames, stack->depth * sizeof stack->frames[0]);
    site->hash = stack->hash;
    site->depth = stack->depth;
    site->kind = kind;
    site->complete = stack->complete;
    site->is_ready = true;
    return (uint32_t)id;
}

uint32_t stack_table_intern(struct stack_table *table, const struct call_stack *stack,
                            enum site_kind kind)
{
    /* If another thread adds the same stack first, ours stays in the table with nothing counted. */
    uint32_t fresh = 0;
    for (size_t slot = (stack->hash >> 32) % SLOTS;; slot = (slot + 1) % SLOTS) {
        uint32_t id = atomic_load_explicit(&table->slots[slot], memory_order_acquire);
        if (id == 0) {
            fresh = fresh != 0 ? fresh : add_site(table, stack, kind);
            if (fresh == 0 || atomic_compare_exchange_strong(&table->slots[slot], &id, fresh)) {
                return fresh;
            }
        }
        if (is_same(&table->sites[id], stack, kind)) {
            return id;
        }
    }
}

uint32_t stack_table_end(const struct stack_table *table)
{
    return (uint32_t)min_u64(table->site_count + 1, STACK_TABLE_CAPACITY);
}

struct site *stack_table_site(struct stack_table *table, uint32_t id)
{
    return id < STACK_TABLE_CAPACITY && table->sites[id].is_ready ? &table->sites[id] : NULL;
}

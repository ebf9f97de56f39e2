/* Gives each distinct call stack a small id, and keeps what was allocated from it.
 *
 * Any thread may call in, even from a hook: nothing here blocks or allocates. Entries are never
 * removed, so an id stays valid as long as the table does.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STACK_TABLE_CAPACITY = 1 << 16,
    STACK_MAX_DEPTH = 128,
    STACK_SCRATCH_BYTES = 1536,
    STACK_BLOCK_FRACTION = 256
};

enum site_kind {
    SITE_MALLOC,
    SITE_MMAP
};

struct call_stack {
    /* Innermost first; each inside its call instruction, or from runtime_names_add(). */
    uint64_t frames[STACK_MAX_DEPTH];
    uint32_t depth;
    uint64_t hash;
    bool complete;                                  /* it reached the thread's first function */
    _Alignas(16) char scratch[STACK_SCRATCH_BYTES]; /* for the unwinder */
};

struct site {
    _Alignas(16) _Atomic uint64_t allocated_bytes;
    _Atomic uint64_t allocated_blocks; /* in STACK_BLOCK_FRACTIONs */
    uint64_t hash;
    const uint64_t *frames;
    uint32_t depth;
    enum site_kind kind;
    bool complete;
    atomic_bool is_ready;
    char padding[16]; /* to a cache line, so that threads at different sites do not share one */
};

struct stack_table;

struct stack_table *stack_table_new(void);
void stack_table_free(struct stack_table *table);
/* Returns 0 when full; the caller counts that as a drop. */
uint32_t stack_table_intern(struct stack_table *table, const struct call_stack *stack,
                            enum site_kind kind);
/* Ids are below this. */
uint32_t stack_table_end(const struct stack_table *table);
/* NULL for an id that is not, or not yet, in use. */
struct site *stack_table_site(struct stack_table *table, uint32_t id);

/* A latch is a lock that a malloc hook can take. It never waits for ever, and one that a thread
 * held at a fork is free in the child. It is the top byte of a word, so that it can share the word
 * with a list's head.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    LATCH_SHIFT = 24,
    LATCH_VALUE_MASK = (1 << LATCH_SHIFT) - 1
};

typedef _Atomic uint32_t latch;

/* What a holder in this process puts into the top byte. */
extern uint32_t latch_mark;

/* How often a wait has run out. Its caller then went on without what the latch guards. */
extern _Atomic uint64_t latch_timeouts;

bool latch_wait(latch *word, uint32_t *value);

/* Gives the rest of the word. False after about a second, as in a child of a raw clone(). */
static inline bool latch_take(latch *word, uint32_t *value)
{
    *value = atomic_load_explicit(word, memory_order_relaxed) & LATCH_VALUE_MASK;
    uint32_t expected = *value;
    return atomic_compare_exchange_strong_explicit(word, &expected, expected | latch_mark,
                                                   memory_order_acquire, memory_order_relaxed) ||
           latch_wait(word, value);
}

/* For a latch that shares its word with nothing. It does not wait. */
static inline bool latch_try(latch *word)
{
    uint32_t seen = atomic_load_explicit(word, memory_order_relaxed);
    return seen != latch_mark && atomic_compare_exchange_strong(word, &seen, latch_mark);
}

static inline void latch_give(latch *word, uint32_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

/* In a forked child. */
void latch_after_fork(void);

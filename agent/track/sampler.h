/* Decides which calls to record, and records them. All but opening and closing is for hooks, on
 * any thread, and keeps errno. A hook that interrupts another on its thread records nothing.
 */
#pragma once

#include "agent/track/map_set.h"
#include "agent/track/stack_table.h"
#include "common/heap/peek.h"

enum {
    SAMPLER_TICK_MS = 10
};

struct sampler_thread {
    uint64_t countdown; /* bytes that may pass before the next sample */
    uint32_t session;
    uint16_t stripe;
    volatile bool is_inside;
    uint8_t allocator_frames; /* how many lie between a hook that is running and the program */
    uint64_t random;
    struct range readable_stack;
};

/* Initial-exec, because any other model costs a call, and may call malloc(). */
extern _Thread_local struct sampler_thread sampler_thread
    __attribute__((tls_model("initial-exec")));
/* Counts the changes of interval, from 1. A thread's countdown has no memory, so it stays good from
 * one profile to the next until this changes. */
extern uint32_t sampler_session __attribute__((visibility("hidden")));

/* The whole cost of an allocation that is not sampled, as long as sampler_session is 1. Written so
 * that it subtracts in place and tests the carry, which is the fewest instructions. */
static inline bool sampler_counts_down(uint64_t size)
{
    if (__builtin_expect(
            __builtin_add_overflow(sampler_thread.countdown, ~size, &sampler_thread.countdown),
            1)) {
        return true;
    }
    *(volatile uint64_t *)&sampler_thread.countdown += size + 1;
    return false;
}

static inline bool sampler_passes(uint64_t size)
{
    uint32_t session = __atomic_load_n(&sampler_session, __ATOMIC_RELAXED);
    return __builtin_expect(sampler_thread.session == session, 1) && sampler_counts_down(size);
}

/* After sampler_passes() said no. `block` may be NULL. `frame` is as for unwinder_capture(). */
void sampler_allocated(const void *block, uint64_t size, const void *frame);
/* Before the block is released: afterwards another thread may be handed its address and record
 * it. `removed` gets site 0 if it was no sample. */
void sampler_freeing(const void *block, struct sample *removed);
void sampler_mapped(const void *address, uint64_t size, const void *frame);
void sampler_unmapping(const void *address, uint64_t size, struct sample *removed);
/* Puts back what was removed for a call that then failed. */
void sampler_restore(const struct sample *sample, enum site_kind kind);
void sampler_library_unloaded(void);

struct sampler_options {
    uint64_t interval; /* 0 records everything */
    size_t capacity;
    bool by_frame_pointers;
};

struct sampler_state {
    struct sampler_options options;
    struct stack_table *stacks;
    struct map_set *mappings;
    uint64_t start_ns;
    _Atomic uint64_t dropped;
};

/* One thread at a time calls the rest. */
bool sampler_open(struct sampler_options options, struct error *err);
void sampler_begin(void);
/* Waits for the hooks that are recording, and frees the tables. */
bool sampler_close(struct error *err);
/* NULL unless it is recording. */
const struct sampler_state *sampler_state(void);
/* In SAMPLER_TICK_MS since the start; it wraps after 497 days. */
uint32_t sampler_now(void);
/* In a forked child. */
void sampler_after_fork(bool goes_on);

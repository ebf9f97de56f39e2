/* The agent's own memory, behind common/memory.h. Any thread may call in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

/* Held across a snapshot, so that the child finds the lists whole. The holder may allocate. */
void memory_lock(void);
void memory_unlock(void);
/* In a forked child, before any other call: a thread that is gone may have held the lock. */
void memory_after_fork(void);

/* Unmaps the empty slabs that are kept for the next request. */
void memory_release_spare(void);

/* For a snapshot that is read in the host itself: what the calling thread allocates while this is
 * on is all freed by memory_drop_scratch(). One thread at a time. */
void memory_use_scratch(bool is_on);
void memory_drop_scratch(void);

/* How many requests have failed. jansson drops a value in silence, and this shows it. */
uint64_t memory_failures(void);

/* A stack with a guard page below it; returns its lowest usable address, or NULL. */
void *memory_alloc_stack(size_t size);
void memory_free_stack(void *stack);

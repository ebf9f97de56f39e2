/* What the agent's memory asks of the system. The same file answers memory_lock(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed pages, or NULL. */
void *mapper_map(size_t bytes);
void mapper_unmap(void *start, size_t bytes);
/* May move the pages. NULL leaves them as they were. */
void *mapper_grow(void *start, size_t bytes, size_t new_bytes);
/* Turns whole pages into zeros that cost nothing, while others may read them. False if it cannot.
 */
bool mapper_discard(void *start, size_t bytes);
/* Makes the page below `stack` a guard. */
void mapper_guard_stack(char *stack, size_t bytes);

/* In a forked child. False if the lock was held. */
bool mapper_reset_lock(void);
/* Whether the calling thread has turned memory_use_scratch() on. */
bool mapper_is_scratch(void);

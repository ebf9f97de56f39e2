/* What every walker must do on hosts/walked_heap.c. `way` is "" for the agent, or "--outside". */
#pragma once

#include "tests/support/results.h"

/* Fails unless the answer is complete, and its first heap is this allocator's. */
json_t *walked_ask(const char *allocator, const char *target, const char *command, const char *way);
/* The dump has each block that the host planted, with its size, and none that it freed.
 * Returns the dump's result. */
json_t *walked_check_blocks(struct host *host, const char *allocator, const char *way);
/* The host has no leak, and then exactly those that it makes. Returns their bytes. */
int64_t walked_check_leaks(struct host *host, const char *allocator, const char *way);
/* A core of the host has the blocks that `way` shows, and those leaks. */
void walked_check_core(struct host *host, const char *allocator, const char *way, int64_t bytes);
/* While threads allocate, no snapshot has a false leak; WALKED_ROUNDS says how many are taken. */
void walked_check_busy(struct host *host, const char *allocator, const char *way);
/* The agent refuses to list the heap, for this reason, and uses a profile once there is one. */
void walked_check_refused(pid_t pid, const char *reason);

/* Finds the site of a stack that has been seen before, without unwinding it.
 *
 * Each step of an unwinding waits for the one before: a return address leads to a rule, and that to
 * the next address. But a call from the same place at the same depth mostly has the same callers as
 * last time. Following that site's rules and only comparing the addresses needs no such waiting,
 * and no search of the stack table. Every frame is compared, so the answer is never a guess.
 *
 * Hooks may call all but the first two, between those. `frame` and `readable` are as for
 * unwinder_capture(). Only x86-64 has shortcuts.
 */
#pragma once

#include "agent/track/stack_table.h"
#include "common/heap/peek.h"

bool shortcuts_open(void);
void shortcuts_close(void);

/* The site's id, or 0. */
uint32_t shortcuts_find(const void *frame, const struct range *readable);
/* After the stack from `frame` was unwound and found to be this site's, whole. */
void shortcuts_add(const void *frame, struct stack_table *table, uint32_t id);
/* After a library was unloaded. It does nothing unless they are open. */
void shortcuts_forget(void);

/* Call stacks, from inside a hook.
 *
 * libunwind reads the unwind tables, once for each call site; the rule that it used is kept in
 * one small cache for all threads. Its own fast path is not used: that takes 256 KiB for each
 * thread, is never flushed when a library is unloaded, and follows a stale rule into a crash.
 */
#pragma once

#include "agent/track/stack_table.h"
#include "common/heap/peek.h"

/* With `by_frame_pointers`, the unwind tables are not followed. */
bool unwinder_open(bool by_frame_pointers);
void unwinder_close(void);

/* The callers of the function whose __builtin_frame_address(0) is `frame`. `readable` is the
 * thread's own note of how much of its stack is known to exist; it starts zeroed. */
void unwinder_capture(const void *frame, struct range *readable, struct call_stack *stack);
/* After a library was unloaded. */
void unwinder_forget_rules(void);

/* Around fork(), so that the child finds no lock of libunwind's or the loader's held by us. */
void unwinder_before_fork(void);
void unwinder_after_fork(void);

/* Keeps jemalloc's hooks from breaking a thread that ends. Linux only.
 *
 * jemalloc 5 links its threads' data into a list (src/tsd.c), and the destructor of a pthread key
 * takes a thread off it. A thread that stays on it corrupts the list when its stack is used again.
 * With hooks, that happens in two ways:
 *
 * - Installing or removing one marks every thread as tsd_state_nominal_recompute until its next
 *   call, and the destructor has no case for that state. So we put a destructor of ours in its
 *   place, for good, which makes a call first.
 * - A hooked free() puts its thread on the list. glibc's loader frees the data of cached stacks on
 *   a thread that ends, after the destructors. So where jemalloc serves free(), the loader's blocks
 *   are left for another thread to free.
 */
#pragma once

#include "agent/allocators/jemalloc/control.h"

/* On an errand, before the copy's hooks are installed. False if it must not be hooked. */
bool jemalloc_exits_guard(const struct copy *copy, bool serves_free);
/* On an errand: a mallctl() that changes the hooks, while no thread is in the destructor. */
int jemalloc_exits_change(const struct copy *copy, const char *name, void *old, size_t *old_size,
                          void *value, size_t size);
/* On an errand, after the hooks of the copy that serves free() are gone. */
void jemalloc_exits_release_loader(void);
/* For a hook: frees what the loader has left. */
void jemalloc_exits_free_deferred(void);
/* In a forked child. */
void jemalloc_exits_after_fork(void);

/* The first of those blocks, so that a hook can see cheaply that there is none. */
extern void *_Atomic jemalloc_exits_deferred __attribute__((visibility("hidden")));

/* Starts a thread or a process without the C library, so it needs neither malloc() nor a lock.
 * Before 2.25, glibc's clone() overwrites the thread id in the caller's control block; from 1.2.5
 * on, musl's takes a lock that a held thread may have. Each architecture has a file that defines
 * this.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <sys/types.h>

/* The new task exits with what `run` returns. `stack_top` is aligned to 16 bytes. With
 * CLONE_SETTLS it is the thread pointer too, and `run` must then use no thread-local data, not even
 * errno. `tid` serves CLONE_PARENT_SETTID and CLONE_CHILD_CLEARTID. Returns the task's id, or a
 * negated errno. */
long raw_clone(int (*run)(void *), void *context, void *stack_top, int flags, _Atomic pid_t *tid);

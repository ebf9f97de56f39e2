/* A thread of ours in someone else's process: all signals blocked, on a stack of our own, and
 * not counted when the C library decides whether the last thread has ended.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"
#include SYSTEM_TYPES

enum guest_role {
    GUEST_SERVER,
    GUEST_RUNNER,  /* runs the application's own commands */
    GUEST_RELIEF,  /* takes its place while a command keeps that thread from leaving */
    GUEST_ERRANDS, /* calls into the allocators */
    GUEST_ROLES,
};

/* Once, on a thread of the host. The C library calls malloc() and free() to start and to join a
 * thread, so `await_malloc` is asked first: it fails if a lock of theirs stays held for that long.
 */
void guest_prepare(bool (*await_malloc)(uint64_t timeout_ms));

/* Starting and joining are for one thread at a time. Starting fails with ERROR_BUSY while the last
 * thread of that role has not ended, or if a lock that it needs stays held. */
bool guest_start(enum guest_role role, void (*run)(void), struct error *err);
/* Waits until the kernel too has let go of the thread, as unshare() and setns() require. That has
 * a limit, after which the thread stays behind and is not waited for again. */
void guest_join(enum guest_role role);
bool guest_are_all_gone(void);
/* Linux only, these two. True if the thread is gone, by now or within that time. */
bool guest_await_end(enum guest_role role, uint64_t timeout_ms);
/* For a thread that has exited: waits for the kernel to let go of it. */
void guest_await_release(pid_t tid);
/* In a forked child, where the threads are gone. */
void guest_forget_all(void);

/* 0 unless the thread is running. */
pid_t guest_tid(enum guest_role role);
bool guest_owns(pid_t tid);
bool guest_is(enum guest_role role);
bool guest_is_current(void);
/* True in a copy of the host that has the host's pid, in a pid namespace of its own. */
bool guest_is_elsewhere(void);
/* The control block of the thread, even of one that has ended and is not yet joined; else 0. */
uint64_t guest_pointer(enum guest_role role);

/* The server's thread shares no descriptor with the host, so it is woken by a signal. The thread
 * blocks it, and then either watches a descriptor or waits. */
void guest_block_wake(void);
int guest_open_wake(void);
void guest_take_wake(uint64_t timeout_ms);
/* True if it was sent, or the thread has ended. */
bool guest_wake(enum guest_role role);

/* Gives back the pages of the calling thread's stack that only deeper calls have used. */
void guest_release_stack(enum guest_role role);
/* A thread inherits its creator's traps, and a SIGFPE on ours would kill the host. */
void guest_reset_floating_point(void);
/* A command must not keep the host's threads off a CPU. It opens files. */
void guest_leave_real_time(void);

/* Gives the calling thread an empty descriptor table of its own. */
bool guest_leave_descriptors(struct error *err);
/* Closes every descriptor but `kept`, in a table that nobody shares. */
void guest_close_all_but(int kept);

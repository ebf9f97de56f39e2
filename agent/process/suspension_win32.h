/* Suspends all the threads of the process but two. For stop_world_win32.c. */
#pragma once

#include "agent/runtime/nt_win32.h"

enum {
    SUSPENSION_MAX_THREADS = 1 << 14
};

enum suspension {
    SUSPENSION_SETTLED,
    SUSPENSION_UNSETTLED, /* a thread stands in ntdll's code, and may be changing a heap */
    SUSPENSION_TOO_MANY
};

/* Around suspension_begin(): the locks with which no thread may be stopped. `gate` is NULL or a
 * heap that is never destroyed. A thread that keeps allocating is hardly ever found outside the
 * heap, but comes to rest before the gate. False if it is to be tried again. */
bool suspension_lock(HANDLE gate);
void suspension_unlock(HANDLE gate);

/* Spares the calling thread and `spared`. `start_ns` is set just before the first stops. Whatever
 * the result, the same thread calls suspension_end(). */
enum suspension suspension_begin(DWORD spared, _Atomic uint64_t *start_ns);
/* Lets them go on. Any thread, at any time; it takes no lock. */
void suspension_release(void);
void suspension_end(void);

/* The threads that were found, the two spared ones among them; NULL past the last. */
HANDLE suspension_thread(size_t index, bool *was_suspended);
/* Whether a thread whose registers say `pc` is in the kernel. */
bool suspension_is_in_system_call(uint64_t pc);

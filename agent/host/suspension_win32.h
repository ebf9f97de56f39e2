/* Suspends all the threads of the process but two. For still_win32.c. */
#pragma once

#include "agent/host/nt_win32.h"

enum {
    SUSPENSION_MAX_THREADS = 1 << 14
};

/* Spares the calling thread and `spared`. None is left with the lock of the agent's memory, and
 * hardly ever one in the middle of ntdll's code. False if there are too many. `start_ns` is set
 * just before the first stops. Whatever the result, the same thread calls suspension_end(). */
bool suspension_begin(DWORD spared, _Atomic uint64_t *start_ns);
/* Lets them go on. Any thread, at any time; it takes no lock. */
void suspension_release(void);
void suspension_end(void);

/* The threads that were found, the two spared ones among them; NULL past the last. */
HANDLE suspension_thread(size_t index, bool *was_suspended);
/* Whether a thread whose registers say `pc` is in the kernel. */
bool suspension_is_in_system_call(uint64_t pc);

/* Waits for the dynamic loader's locks with a limit, before a call that would wait without one.
 * Linux only. Where the locks cannot be found, as on musl, they count as free.
 *
 * None is kept across that call: the host may interpose on it and call dlsym(), which would take
 * the loader's locks in the wrong order.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum loader_lock {
    LOADER_LOADING, /* all through dlopen() and dlclose(); dladdr() needs it */
    LOADER_LIST,    /* dl_iterate_phdr() */
    LOADER_TLS,     /* dlopen() up to the constructors; pthread_create() needs it */
    LOADER_LOCKS
};

/* Once, on a thread of the host. */
void loader_prepare(void);

/* Whether it is free, or becomes so within 10 ms. */
bool loader_try(enum loader_lock lock);
/* For a malloc hook. It waits 100 ms, and not at all while the lock has not been free since. */
bool loader_try_in_hook(enum loader_lock lock);
/* Repeats `try` for 5 s, or only briefly while the lock has not been free since the last failure.
 * It gives up when the agent's thread has to leave. */
bool loader_await(enum loader_lock lock, bool (*try)(enum loader_lock lock));

/* How many modules have ever been loaded, read without a lock; 0 if that is not known. */
uint64_t loader_count_loads(void);

/* musl finds the last thread by its list of threads, and setuid() needs ours to stay in that list.
 * So our threads are stopped when the host's thread that started them (the anchor) ends, and one of
 * ours is never the last.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <ucontext.h>
#include <unistd.h>

#include "agent/hpcmd.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/libc.h"

static pthread_key_t anchor_key;
static bool has_key;
/* The process in which a thread has the key set. */
static _Atomic pid_t anchored;

static void on_end_of_anchor(void *unused)
{
    (void)unused;
    if (anchored == getpid()) {
        anchored = 0;
        hpcmd_stop(NULL);
    }
}

void libc_prepare(void)
{
    has_key = pthread_key_create(&anchor_key, on_end_of_anchor) == 0;
}

void libc_before_guest(void)
{
    if (has_key && anchored != getpid() && !guest_is_current()) {
        anchored = getpid();
        pthread_setspecific(anchor_key, &anchor_key);
    }
}

bool libc_guest_begins(void)
{
    return true;
}

void libc_guest_ends(void)
{
}

bool libc_makes_old_calls(void)
{
    return true;
}

bool libc_has_unwind_tables(void)
{
    return false;
}

/* The unwinder asks this where a coroutine's first function returns to. musl has no coroutines. */
__attribute__((visibility("hidden"))) void makecontext(ucontext_t *context, void (*run)(void),
                                                       int count, ...)
{
    static const uint64_t nowhere = 0;
    (void)run;
    (void)count;
    context->uc_mcontext.gregs[REG_RSP] = (greg_t)&nowhere;
}

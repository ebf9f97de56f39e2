/* Windows has no signals to block, no descriptor table to leave and no fork, so most of guest.h is
 * not needed here.
 */
#include "agent/runtime/guest.h"

#include "agent/runtime/nt_win32.h"
#include "common/os/text_win32.h"

enum {
    STACK_BYTES = 1024 * 1024,
    JOIN_MS = 10000,
    JOIN_UNDER_LOADER_MS = 1000
};

static struct guest {
    HANDLE thread;
    _Atomic pid_t tid;
    void (*run)(void);
    bool is_behind;
} guests[GUEST_ROLES];

static DWORD WINAPI guest_main(void *context)
{
    struct guest *guest = context;
    guest->run();
    guest->tid = 0;
    return 0;
}

bool guest_start(enum guest_role role, void (*run)(void), struct error *err)
{
    struct guest *guest = &guests[role];
    DWORD tid = 0;
    guest_join(role);
    guest->run = run;
    guest->thread = CreateThread(NULL, STACK_BYTES, guest_main, guest,
                                 CREATE_SUSPENDED | STACK_SIZE_PARAM_IS_A_RESERVATION, &tid);
    if (guest->thread == NULL) {
        return error_windows(err, ERROR_FAILED, "cannot start the agent's thread");
    }
    guest->tid = (pid_t)tid;
    ResumeThread(guest->thread);
    return true;
}

void guest_join(enum guest_role role)
{
    struct guest *guest = &guests[role];
    if (guest->thread == NULL) {
        return;
    }
    /* A thread needs the loader's lock to end. */
    DWORD timeout_ms = nt_holds_loader_lock() ? JOIN_UNDER_LOADER_MS : JOIN_MS;
    WaitForSingleObject(guest->thread, guest->is_behind ? 0 : timeout_ms);
    guest->is_behind = guest->tid != 0;
    if (!guest->is_behind) {
        CloseHandle(guest->thread);
        guest->thread = NULL;
    }
}

bool guest_are_all_gone(void)
{
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        if (guests[role].tid != 0) {
            return false;
        }
    }
    return true;
}

pid_t guest_tid(enum guest_role role)
{
    return guests[role].tid;
}

bool guest_owns(pid_t tid)
{
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        if (guests[role].tid == tid) {
            return true;
        }
    }
    return false;
}

bool guest_is(enum guest_role role)
{
    return guests[role].tid == (pid_t)GetCurrentThreadId();
}

bool guest_is_current(void)
{
    return guest_owns((pid_t)GetCurrentThreadId());
}

/* What the loader allocates for our threads hangs from their TEBs, which are roots like any other
 * private memory. */
uint64_t guest_pointer(enum guest_role role)
{
    (void)role;
    return 0;
}

/* No call gives back a stack's pages and leaves its guard page right. */
void guest_release_stack(enum guest_role role)
{
    (void)role;
}

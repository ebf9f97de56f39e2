#include "agent/runtime/keepalive.h"

#include <stdatomic.h>
#include <stddef.h>

#include "agent/runtime/guest.h"
#include "agent/runtime/settings.h"

static _Atomic int holds;
static const char *_Atomic last_remedy;
static atomic_bool leave_wanted;
static atomic_bool is_dismissed;
static void (*_Atomic urgent_check)(void);

void keepalive_hold(const char *remedy)
{
    last_remedy = remedy;
    holds++;
}

void keepalive_release(void)
{
    holds--;
}

bool keepalive_is_held(void)
{
    return holds > 0 || settings_have_job();
}

void keepalive_dismiss(bool is_wanted)
{
    is_dismissed = is_wanted;
}

void keepalive_set_check(void (*check)(void))
{
    urgent_check = check;
}

bool keepalive_must_leave(void)
{
    void (*check)(void) = urgent_check;
    if (check != NULL && guest_is(GUEST_SERVER)) {
        check();
    }
    return is_dismissed && guest_is(GUEST_SERVER);
}

bool keepalive_ask_to_leave(struct error *err)
{
    if (!guest_is(GUEST_SERVER)) {
        return error_set(err, ERROR_USAGE, "an application stops its agent with hpcmd_stop()");
    }
    if (keepalive_is_held()) {
        error_set(err, ERROR_BUSY, "the agent has a job running");
        return error_hint(
            err, "%s",
            holds > 0 ? last_remedy
                      : "end it first, with: set timeline=off trim_interval=off dump_at=off");
    }
    leave_wanted = true;
    return true;
}

bool keepalive_take_leave(void)
{
    return atomic_exchange(&leave_wanted, false);
}

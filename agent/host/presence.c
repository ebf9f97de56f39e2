#include "agent/host/presence.h"

#include <stdatomic.h>
#include <stddef.h>

#include "agent/host/guest.h"
#include "agent/host/settings.h"

static _Atomic int holds;
static const char *_Atomic last_remedy;
static atomic_bool leave_wanted;
static atomic_bool is_dismissed;

void presence_hold(const char *remedy)
{
    last_remedy = remedy;
    holds++;
}

void presence_release(void)
{
    holds--;
}

bool presence_is_held(void)
{
    return holds > 0 || settings_have_job();
}

void presence_dismiss(bool is_wanted)
{
    is_dismissed = is_wanted;
}

bool presence_must_leave(void)
{
    return is_dismissed && guest_is(GUEST_SERVER);
}

bool presence_ask_to_leave(struct error *err)
{
    if (!guest_is(GUEST_SERVER)) {
        return error_set(err, ERROR_USAGE, "an application stops its agent with hpcmd_stop()");
    }
    if (presence_is_held()) {
        error_set(err, ERROR_BUSY, "the agent has a job running");
        return error_hint(
            err, "%s",
            holds > 0 ? last_remedy
                      : "end it first, with: set timeline=off trim_interval=off dump_at=off");
    }
    leave_wanted = true;
    return true;
}

bool presence_take_leave(void)
{
    return atomic_exchange(&leave_wanted, false);
}

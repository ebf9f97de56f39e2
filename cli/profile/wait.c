#include "cli/profile/wait.h"

#include "cli/render/console.h"
#include "cli/terminal/interrupt.h"
#include "common/os/system.h"

enum {
    STEP_MS = 100
};

static bool was_interrupted;

bool wait_hold(struct error *err)
{
    if (was_interrupted) {
        return error_set(err, ERROR_FAILED, "interrupted before the profile began");
    }
    interrupt_hold();
    return true;
}

bool wait_was_interrupted(void)
{
    return was_interrupted;
}

static bool take_signal(uint64_t within_ms)
{
    bool came = interrupt_take(within_ms);
    was_interrupted = was_interrupted || came;
    return came;
}

void wait_release(void)
{
    /* timeout(1) sends its signal twice, and the second must not cost the result. */
    while (take_signal(0)) {
    }
    interrupt_release();
}

static bool check_alive(struct session *session, struct error *err)
{
    if (session->process.pid != 0) {
        return process_is_alive(&session->process) ||
               error_set(err, ERROR_UNREACHABLE, "process %d has ended, and its profile with it",
                         session->process.pid);
    }
    /* Of a process in a pid namespace that we do not see, there is only the socket to ask. */
    bool absent = false;
    bool listens = session_dial(session, 0, &absent, err);
    session_disconnect(session);
    return listens || err->code == ERROR_BUSY;
}

bool wait_for(struct session *session, struct wait *wait, struct error *err)
{
    session_disconnect(session);
    uint64_t start_ns = clock_now_ns();
    bool alive = true;
    uint64_t duration_ms = wait->duration_ms;
    for (uint64_t spent_ms = 0; alive && !wait->was_interrupted && spent_ms < duration_ms;
         spent_ms = (uint64_t)clock_ms_since(start_ns)) {
        console_progress(spent_ms * 100 / duration_ms);
        wait->was_interrupted = take_signal(min_u64(duration_ms - spent_ms, STEP_MS));
        alive = check_alive(session, err);
        if (alive) {
            wait->step(wait->context);
        }
    }
    console_progress_end();
    return alive;
}

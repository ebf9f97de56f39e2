#include "cli/profile/wait.h"

#include <signal.h>
#include <time.h>

#include "cli/render/console.h"
#include "common/os/system.h"

enum {
    STEP_MS = 100,
    NS_PER_MS = 1000 * 1000
};

static sigset_t held;
static sigset_t mask_before;
static bool was_interrupted;

bool wait_hold(struct error *err)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    if (was_interrupted) {
        return error_set(err, ERROR_FAILED, "interrupted before the profile began");
    }
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        /* A blocked signal arrives even if it is ignored, as SIGHUP is under nohup. */
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&held, signals[i]);
        }
    }
    sigprocmask(SIG_BLOCK, &held, &mask_before);
    return true;
}

static bool take_signal(uint64_t within_ms)
{
    bool came = sigtimedwait(&held, NULL, &(struct timespec){0, (long)within_ms * NS_PER_MS}) > 0;
    was_interrupted = was_interrupted || came;
    return came;
}

void wait_release(void)
{
    /* timeout(1) sends its signal twice, and the second must not cost the result. */
    while (take_signal(0)) {
    }
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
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

bool wait_for(struct session *session, uint64_t duration_ms, bool *interrupted, struct error *err)
{
    session_disconnect(session);
    uint64_t start_ns = clock_now_ns();
    bool alive = true;
    *interrupted = false;
    for (uint64_t spent_ms = 0; alive && !*interrupted && spent_ms < duration_ms;
         spent_ms = (uint64_t)clock_ms_since(start_ns)) {
        console_progress(spent_ms * 100 / duration_ms);
        *interrupted = take_signal(min_u64(duration_ms - spent_ms, STEP_MS));
        alive = check_alive(session, err);
    }
    console_progress_end();
    return alive;
}

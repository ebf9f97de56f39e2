#include "cli/terminal/interrupt.h"

#include <signal.h>
#include <time.h>

#include "common/array.h"
#include "common/os/system.h"

static sigset_t held;
static sigset_t mask_before;

void interrupt_hold(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        /* A blocked signal arrives even if it is ignored, as SIGHUP is under nohup. */
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&held, signals[i]);
        }
    }
    sigprocmask(SIG_BLOCK, &held, &mask_before);
}

bool interrupt_take(uint64_t within_ms)
{
    return sigtimedwait(&held, NULL, &(struct timespec){0, (long)(within_ms * NS_PER_MS)}) > 0;
}

void interrupt_release(void)
{
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
}

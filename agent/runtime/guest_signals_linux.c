/* How the server's thread is woken. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runtime/guest.h"
#include "common/os/cpu.h"

/* glibc keeps this signal for pthread_cancel(), so the host cannot use it or wait for it. */
enum {
    WAKE_SIGNAL = 32
};
static const uint64_t wake_mask = UINT64_C(1) << (WAKE_SIGNAL - 1);

/* glibc's pthread_sigmask() takes the wake signal out of every mask that it sets, after which a
 * wake would kill the host. This one is not exported: it serves the agent and its private
 * libraries. */
__attribute__((visibility("hidden"))) int pthread_sigmask(int how, const sigset_t *set,
                                                          sigset_t *before)
{
    uint64_t mask = 0;
    if (set != NULL) {
        memcpy(&mask, set, sizeof mask);
        mask |= how == SIG_SETMASK && guest_is(GUEST_SERVER) ? wake_mask : 0;
    }
    return (int)-cpu_raw_syscall(
        SYS_rt_sigprocmask,
        (const long[6]){how, set != NULL ? (long)&mask : 0, (long)before, sizeof mask});
}

__attribute__((visibility("hidden"))) int sigprocmask(int how, const sigset_t *set,
                                                      sigset_t *before)
{
    int cause = pthread_sigmask(how, set, before);
    if (cause != 0) {
        errno = cause;
    }
    return cause != 0 ? -1 : 0;
}

void guest_block_wake(void)
{
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &wake_mask, NULL, sizeof wake_mask);
}

int guest_open_wake(void)
{
    return (int)syscall(SYS_signalfd4, -1, &wake_mask, sizeof wake_mask, 0);
}

void guest_take_wake(uint64_t timeout_ms)
{
    struct timespec timeout = {(time_t)(timeout_ms / 1000), (long)(timeout_ms % 1000) * 1000000};
    syscall(SYS_rt_sigtimedwait, &wake_mask, NULL, &timeout, sizeof wake_mask);
}

bool guest_wake(enum guest_role role)
{
    pid_t tid = guest_tid(role);
    return tid == 0 || syscall(SYS_tgkill, getpid(), tid, WAKE_SIGNAL) == 0 || errno == ESRCH;
}

#include "common/os/tracee.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/os/proc.h"
#include "common/os/system.h"

bool tracee_read_call(pid_t pid, pid_t tid, struct blocked_call *call)
{
    struct buffer text = {0};
    bool blocked = proc_read(&text, "/proc/%d/task/%d/syscall", pid, tid) && text.size > 0 &&
                   text.data[0] != 'r';
    *call = (struct blocked_call){.pid = pid, .tid = tid, .number = -1};
    if (blocked) {
        char *at = text.data;
        call->number = strtol(at, &at, 10);
        for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->arguments); i++) {
            call->arguments[i] = strtoull(at, &at, 16);
        }
        call->sp = strtoull(at, &at, 16);
        call->pc = strtoull(at, &at, 16);
    }
    buffer_free(&text);
    return blocked;
}

char tracee_read_state(pid_t pid, pid_t tid)
{
    struct buffer text = {0};
    bool is_read = proc_read(&text, "/proc/%d/task/%d/stat", pid, tid);
    char state = proc_stat_field(is_read ? buffer_text(&text) : "", 3)[0];
    buffer_free(&text);
    return state;
}

static sigset_t child_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
}

void tracee_reset_signal(int signal)
{
    /* The kernel's struct sigaction, all zeros for SIG_DFL. */
    static const uint64_t action[4];
    cpu_raw_syscall(SYS_rt_sigaction, (const long[6]){signal, (long)action, 0, sizeof(uint64_t)});
}

void tracee_prepare_waiting(void)
{
    sigset_t set = child_signal();
    sigprocmask(SIG_BLOCK, &set, NULL);
    tracee_reset_signal(SIGCHLD);
}

bool tracee_interrupt(pid_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) != 0) {
        return false;
    }
    /* This fails only for a thread that has ended, which the wait will tell. */
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    return true;
}

static struct tracee_stop classify(const siginfo_t *event)
{
    int signal = event->si_status & 0xff;
    if (event->si_code != CLD_TRAPPED) {
        waitpid(event->si_pid, NULL, __WALL | WNOHANG);
        return (struct tracee_stop){STOP_GONE, 0};
    }
    if (event->si_status >> 8 == PTRACE_EVENT_STOP) {
        return (struct tracee_stop){signal == SIGTRAP ? STOP_INTERRUPTED : STOP_JOB_CONTROL, 0};
    }
    return signal == (SIGTRAP | 0x80) ? (struct tracee_stop){STOP_SYSCALL, 0}
                                      : (struct tracee_stop){STOP_SIGNAL, signal};
}

struct tracee_stop tracee_wait(pid_t tid, uint64_t deadline_ns)
{
    sigset_t set = child_signal();
    for (;;) {
        /* WNOWAIT leaves a signal with the thread, which still gets it if we are killed. */
        siginfo_t event = {0};
        if (waitid(P_PID, (id_t)tid, &event, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) !=
            0) {
            return (struct tracee_stop){STOP_GONE, 0};
        }
        if (event.si_pid != 0) {
            return classify(&event);
        }
        uint64_t now_ns = clock_now_ns();
        if (now_ns >= deadline_ns) {
            return (struct tracee_stop){STOP_TIMEOUT, 0};
        }
        sigtimedwait(&set, NULL,
                     &(struct timespec){.tv_nsec = (long)min_u64(deadline_ns - now_ns, 100000000)});
    }
}

bool tracee_settle(pid_t tid, const struct blocked_call *seen, bool will_borrow,
                   struct tracee_stop *stop, struct cpu_registers *registers)
{
    /* After SIGSTOP the call fails with or without us. */
    return tracee_read_interrupted(tid, seen, will_borrow, stop, registers) &&
           (stop->kind == STOP_JOB_CONTROL || !cpu_hide_interruption(registers) ||
            cpu_set(tid, registers));
}

void tracee_detach(pid_t tid, int signal)
{
    ptrace(PTRACE_DETACH, tid, NULL, (long)signal);
}

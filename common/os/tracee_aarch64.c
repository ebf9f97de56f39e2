/* Before a thread stops, the arm64 kernel has already wound a restartable call back to its svc,
 * and forgotten that it was in one. A call that fails with EINTR has lost its first argument to
 * that result. So the thread is made to enter the call again with a stop pending. It then halts at
 * the end of the call, where the result is the kernel's own and a restart is still to be decided.
 */
#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/os/cpu_aarch64.h"
#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/os/tracee_calls.h"

enum {
    REENTRY_TIMEOUT_MS = 2000,
    NR_EPOLL_PWAIT2 = 441
};

bool tracee_is_own_wait(long number)
{
    (void)number;
    return false;
}

static bool is_in_call_seen(const struct blocked_call *seen, const struct user_regs_struct *general)
{
    return seen->number == (long)general->regs[CALL_NUMBER_REGISTER] && seen->sp == general->sp &&
           memcmp(&seen->arguments[1], &general->regs[1], 5 * sizeof seen->arguments[0]) == 0;
}

static bool is_behind_epoll(pid_t tid, const struct user_regs_struct *general)
{
    uint64_t number = general->regs[CALL_NUMBER_REGISTER];
    return (number == SYS_epoll_pwait || number == NR_EPOLL_PWAIT2) &&
           (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, general->pc - INSTRUCTION_BYTES, NULL) ==
               INSTRUCTION_SVC;
}

static bool set_call(pid_t tid, int number)
{
    return ptrace(PTRACE_SETREGSET, tid, (long)NT_ARM_SYSTEM_CALL,
                  &(struct iovec){&number, sizeof number}) == 0;
}

/* The kernel keeps a copy, which only /proc shows, and only for a thread that is in a call. Newer
 * kernels overwrite the copy with the result when they are told so; this then gives -EINTR. */
static bool read_first_argument(pid_t tid, const struct blocked_call *seen, uint64_t *argument)
{
    struct blocked_call last = {0};
    bool ok = set_call(tid, SYS_getpid) && tracee_read_call(seen->pid, seen->tid, &last);
    *argument = last.arguments[0];
    return set_call(tid, -1) && ok;
}

/* The registers are the same just after a signal handler has returned, and that EINTR must stand.
 * The first argument is then whatever the handler left, so it must be the one that was seen. An
 * event loop is often seen running; there a wrong descriptor is harmless, and the kernel tells. */
static bool has_failed_by_stop(pid_t tid, const struct blocked_call *seen,
                               const struct user_regs_struct *general, uint64_t *argument)
{
    if ((long)general->regs[0] != -EINTR || general->regs[CALL_NUMBER_REGISTER] == SYS_close) {
        return false;
    }
    bool is_epoll = is_behind_epoll(tid, general);
    bool was_seen = is_in_call_seen(seen, general) && general->pc == seen->pc;
    if ((!is_epoll && !was_seen) || !read_first_argument(tid, seen, argument)) {
        return false;
    }
    if ((long)*argument == -EINTR) {
        *argument = seen->arguments[0];
        return was_seen;
    }
    return is_epoll || *argument == seen->arguments[0];
}

static bool runs_handler(const struct blocked_call *seen, const struct tracee_stop *stop)
{
    if (stop->kind != STOP_SIGNAL) {
        return false;
    }
    struct buffer status = {0};
    const char *caught = proc_read(&status, "/proc/%d/task/%d/status", seen->pid, seen->tid)
                             ? proc_field(status.data, "SigCgt")
                             : NULL;
    bool runs = caught == NULL || (strtoull(caught, NULL, 16) >> (stop->signal - 1) & 1) != 0;
    buffer_free(&status);
    return runs;
}

static bool run_to_call_stop(pid_t tid, struct tracee_stop *stop)
{
    ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
    struct tracee_stop next = tracee_wait(tid, clock_after_ms(REENTRY_TIMEOUT_MS));
    *stop = next.kind == STOP_SYSCALL ? *stop : next;
    return next.kind == STOP_SYSCALL;
}

/* For a thread that stands at its svc. If it stops for another reason first, it stays there. Only
 * the result is read afterwards: at a call's stop, ptrace shows the direction in place of x7. */
static bool reenter(pid_t tid, struct tracee_stop *stop, struct cpu_registers *registers)
{
    struct cpu_registers after;
    if (stop->kind == STOP_INTERRUPTED && run_to_call_stop(tid, stop) &&
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 && run_to_call_stop(tid, stop) &&
        cpu_get(tid, &after)) {
        registers->call = (long)registers->general.regs[CALL_NUMBER_REGISTER];
        registers->first_argument = registers->general.regs[0];
        registers->general.regs[0] = after.general.regs[0];
        registers->general.pc = after.general.pc;
    }
    return stop->kind != STOP_GONE && stop->kind != STOP_TIMEOUT;
}

static bool try_again(pid_t tid, const struct blocked_call *seen, uint64_t argument,
                      struct tracee_stop *stop, struct cpu_registers *registers)
{
    struct cpu_registers failed = *registers;
    registers->general.regs[0] = argument;
    registers->general.pc -= INSTRUCTION_BYTES;
    if (!cpu_set(tid, registers) || !reenter(tid, stop, registers)) {
        return false;
    }
    long result = registers->call >= 0 ? (long)registers->general.regs[0] : 0;
    if (result == -EBADF || result == -EINVAL || runs_handler(seen, stop)) {
        *registers = failed;
        return cpu_set(tid, registers);
    }
    return true;
}

bool tracee_read_interrupted(pid_t tid, const struct blocked_call *seen, bool will_borrow,
                             struct tracee_stop *stop, struct cpu_registers *registers)
{
    struct iovec pointer = {&registers->thread_pointer, sizeof registers->thread_pointer};
    if (!cpu_get(tid, registers) ||
        ptrace(PTRACE_GETREGSET, tid, (long)NT_ARM_TLS, &pointer) != 0) {
        return false;
    }
    registers->call = -1;
    if (stop->kind != STOP_INTERRUPTED && stop->kind != STOP_SIGNAL) {
        return true;
    }
    if (is_in_call_seen(seen, &registers->general) &&
        registers->general.pc == seen->pc - INSTRUCTION_BYTES) {
        if (will_borrow) {
            return reenter(tid, stop, registers);
        }
        /* x0 is the first argument again, and must not be taken for the result EINTR. */
        registers->call = (long)registers->general.regs[0] != -EINTR ? seen->number : -1;
        return true;
    }
    uint64_t argument = 0;
    return !has_failed_by_stop(tid, seen, &registers->general, &argument) ||
           try_again(tid, seen, argument, stop, registers);
}

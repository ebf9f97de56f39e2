/* Before a thread stops, the arm64 kernel has already wound a restartable call back to its svc,
 * and forgotten that it was in one. A call that fails with EINTR has lost its first argument to
 * that result. So the thread is made to enter the call again with a stop pending. It then halts at
 * the end of the call, where the result is the kernel's own and a restart is still to be decided.
 *
 * The registers are the same just after a signal handler has returned, and that EINTR must stand.
 * The kernel's copy of the first argument is then whatever the handler left in x0. The two cases
 * are told apart by the handler's frame, which is still below the stack pointer. A frame on a
 * signal stack cannot be found, so the call must also be one that a stop ends, with an argument
 * that fits.
 *
 * This follows do_signal() and get_sigframe() in arch/arm64/kernel/signal.c.
 */
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/os/cpu_aarch64.h"
#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/os/tracee_calls.h"
#include "common/text.h"

enum {
    REENTRY_TIMEOUT_MS = 2000,
    NR_EPOLL_PWAIT2 = 441,
    STACK_ALIGNMENT = 16,
    /* With the longest vectors of SVE. */
    MAX_FRAME_BYTES = 16 * 1024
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

static uint64_t read_word(pid_t tid, uint64_t address)
{
    return (uint64_t)ptrace(PTRACE_PEEKDATA, tid, address, NULL);
}

/* The kernel keeps a copy of it. /proc shows it only for a thread that is in a call, and newer
 * kernels overwrite it when a tracer puts the thread back into one. But PTRACE_GET_SYSCALL_INFO
 * shows it at a stop for seccomp, and takes the kind of stop from the siginfo. This needs
 * Linux 5.3. */
static bool read_first_argument(pid_t tid, uint64_t *argument)
{
    siginfo_t real;
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &real) != 0) {
        return false;
    }
    siginfo_t for_seccomp = {.si_signo = real.si_signo,
                             .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    struct __ptrace_syscall_info info = {0};
    if (ptrace(PTRACE_SETSIGINFO, tid, NULL, &for_seccomp) == 0) {
        ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info);
        ptrace(PTRACE_SETSIGINFO, tid, NULL, &real);
    }
    *argument = info.seccomp.args[0];
    return info.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

static bool is_socket(const struct blocked_call *seen, int fd)
{
    char path[64];
    char name[16] = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", seen->pid, seen->tid, fd);
    return readlink(path, name, sizeof name - 1) > 0 && text_starts_with(name, "socket:");
}

/* The calls of signal(7) that fail with EINTR without a handler. All but the last four refuse a
 * first argument of another kind by themselves. */
static bool can_fail_by_stop(const struct blocked_call *seen, long number, uint64_t argument)
{
    switch (number) {
    case SYS_epoll_pwait:
    case NR_EPOLL_PWAIT2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
        return true;
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
        return is_socket(seen, (int)argument);
    default:
        return false;
    }
}

/* A frame ends with a copy of x29 and x30, which the thread's next call of a function overwrites.
 * So an old frame is found only while the thread has done nothing but repeat the system call. */
static bool has_handlers_frame(pid_t tid, const struct user_regs_struct *general)
{
    uint64_t record = align_down(general->sp, STACK_ALIGNMENT) - 2 * sizeof(uint64_t);
    if (read_word(tid, record) != general->regs[FRAME_REGISTER] ||
        read_word(tid, record + sizeof(uint64_t)) != general->regs[LINK_REGISTER]) {
        return false;
    }
    for (uint64_t depth = sizeof(mcontext_t); depth < MAX_FRAME_BYTES; depth += STACK_ALIGNMENT) {
        uint64_t context = record - depth;
        if (read_word(tid, context + offsetof(mcontext_t, pc)) == general->pc &&
            read_word(tid, context + offsetof(mcontext_t, sp)) == general->sp &&
            read_word(tid, context + offsetof(mcontext_t, regs)) == general->regs[0]) {
            return true;
        }
    }
    return false;
}

static bool has_failed_by_stop(pid_t tid, const struct blocked_call *seen,
                               const struct user_regs_struct *general, uint64_t *argument)
{
    long number = (long)general->regs[CALL_NUMBER_REGISTER];
    /* close() has released the descriptor even when it reports EINTR. */
    if ((long)general->regs[0] != -EINTR || number == SYS_close) {
        return false;
    }
    bool was_seen = is_in_call_seen(seen, general) && general->pc == seen->pc;
    if (!read_first_argument(tid, argument)) {
        *argument = seen->arguments[0];
        return was_seen;
    }
    if (was_seen && *argument == seen->arguments[0]) {
        return true;
    }
    return (uint32_t)read_word(tid, general->pc - INSTRUCTION_BYTES) == INSTRUCTION_SVC &&
           can_fail_by_stop(seen, number, *argument) && !has_handlers_frame(tid, general);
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

/* A call that refuses its argument, or that the kernel restarts by itself, did not fail by a stop.
 */
static bool disproves_stop(long result)
{
    return result == -EBADF || result == -EINVAL || result == -EFAULT || result == -ENOTSOCK ||
           result == -EOPNOTSUPP || result == -KERNEL_ERESTARTSYS;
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
    if (disproves_stop(result) || runs_handler(seen, stop)) {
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

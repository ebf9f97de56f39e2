/* The calls during which a second thread would change what the host sees: it makes unshare() and
 * setns() fail, keeps the rights that the host gives up, and has glibc abort when a setuid()
 * succeeds in one thread only. The agent's threads leave for such a call and start anew after it,
 * as copies of the calling thread. These take effect where the agent is preloaded or linked.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/dispatch/call.h"
#include "agent/exit_check/exit_check.h"
#include "agent/lifecycle.h"
#include "agent/runtime/libc.h"
#include "agent/runtime/sandbox.h"
#include "agent/snapshot/child.h"

typedef long any_function(long, long, long, long, long, long, long);

enum wrapped {
    SYSCALL,
    PRCTL,
    UNSHARE,
    SETNS,
    CAPSET,
    EXECVE,
    EXECVPE,
    FEXECVE,
    WRAPPED
};

static any_function *_Atomic originals[WRAPPED];

/* This cannot wait for the first use: dlsym() may call an allocator that is itself the caller of
 * syscall(). */
__attribute__((constructor(101))) static void find_originals(void)
{
    static const char *const names[WRAPPED] = {"syscall", "prctl",  "unshare", "setns",
                                               "capset",  "execve", "execvpe", "fexecve"};
    for (size_t i = 0; i < WRAPPED; i++) {
        any_function *function = NULL;
        *(void **)&function = dlsym(RTLD_NEXT, names[i]);
        originals[i] = function;
    }
}

static long forward(enum wrapped which, long number, const long arguments[6])
{
    any_function *original = originals[which];
    if (original == NULL) {
        long result = cpu_raw_syscall(number, arguments);
        if (result < 0 && result > -4096) {
            errno = (int)-result;
            return -1;
        }
        return result;
    }
    if (which == SYSCALL) {
        return original(number, arguments[0], arguments[1], arguments[2], arguments[3],
                        arguments[4], arguments[5]);
    }
    return (int)original(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], 0,
                         0);
}

static bool needs_threads_stopped(long number, const long arguments[6])
{
    switch (number) {
    case SYS_unshare:
    case SYS_setns:
    case SYS_capset:
    case SYS_landlock_restrict_self:
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setgroups:
        return true;
    case SYS_seccomp:
        return (int)arguments[0] == SECCOMP_SET_MODE_STRICT ||
               (int)arguments[0] == SECCOMP_SET_MODE_FILTER;
    case SYS_prctl: {
        int option = (int)arguments[0];
        return option == PR_SET_KEEPCAPS || option == PR_CAPBSET_DROP ||
               option == PR_SET_SECUREBITS || option == PR_SET_NO_NEW_PRIVS ||
               option == PR_SET_SECCOMP ||
               (option == PR_CAP_AMBIENT && (int)arguments[1] != PR_CAP_AMBIENT_IS_SET);
    }
    default:
        return false;
    }
}

/* Records what a filter forbids, after the call that installed it. This makes no system call, since
 * the filter is already in force. In a child of clone(), only the leak check's notes matter. */
static void judge_filter(long number, const long arguments[6], bool is_other_process)
{
    bool by_prctl = number == SYS_prctl && (int)arguments[0] == PR_SET_SECCOMP;
    if (number != SYS_seccomp && !by_prctl) {
        return;
    }
    struct seccomp_verdict verdict = {USE_AGENT, NULL};
    /* With a listener, our calls could wait for an answer that the host, which waits for us, has
     * yet to arrange. */
    bool has_listener =
        !by_prctl && ((unsigned long)arguments[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0;
    bool is_filter = by_prctl ? (int)arguments[1] == SECCOMP_MODE_FILTER
                              : (int)arguments[0] == SECCOMP_SET_MODE_FILTER;
    if (is_filter && !has_listener) {
        const struct sock_fprog *program = peek_pointer((uint64_t)arguments[2]);
        verdict.deadly = 0;
        seccomp_judge(program->filter, program->len, &verdict);
    }
    if (!is_other_process) {
        sandbox_forbid(verdict.deadly);
    } else if ((verdict.deadly & (USE_AGENT | USE_LEAK_NOTES)) != 0) {
        sandbox_forbid(USE_LEAK_NOTES);
    }
}

static bool is_readable(uint64_t address, size_t size)
{
    for (uint64_t at = address; at < address + size; at += sizeof at) {
        if (!peek_is_readable(at)) {
            return false;
        }
    }
    return true;
}

/* Whether the call would put our threads too under a filter that can kill the process. */
static bool syncs_deadly_filter(long number, const long arguments[6])
{
    const struct sock_fprog *program = peek_pointer((uint64_t)arguments[2]);
    if (number != SYS_seccomp || (int)arguments[0] != SECCOMP_SET_MODE_FILTER ||
        ((unsigned long)arguments[1] & SECCOMP_FILTER_FLAG_TSYNC) == 0 ||
        !is_readable((uintptr_t)program, sizeof *program) ||
        !is_readable((uintptr_t)program->filter, program->len * sizeof *program->filter)) {
        return false;
    }
    struct seccomp_verdict verdict = {0, NULL};
    seccomp_judge(program->filter, program->len, &verdict);
    return (verdict.deadly & (USE_AGENT | (libc_makes_old_calls() ? USE_OLD_CALLS : 0))) != 0;
}

static bool raises_capabilities(uint64_t header_address, uint64_t sets_address)
{
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct now[_LINUX_CAPABILITY_U32S_3] = {0};
    if (!is_readable(header_address, sizeof header)) {
        return false;
    }
    header = *(const struct __user_cap_header_struct *)peek_pointer(header_address);
    size_t words = header.version == _LINUX_CAPABILITY_VERSION_1 ? 1 : COUNT_OF(now);
    if (!is_readable(sets_address, words * sizeof now[0]) ||
        cpu_raw_syscall(SYS_capget, (const long[6]){(long)&header, (long)now}) != 0) {
        return false;
    }
    const struct __user_cap_data_struct *wanted = peek_pointer(sets_address);
    for (size_t i = 0; i < words; i++) {
        if ((wanted[i].effective & ~now[i].effective) != 0) {
            return true;
        }
    }
    return false;
}

/* Whether the call would give its thread rights that ours then lack. */
static bool keeps_or_raises_rights(long number, const long arguments[6])
{
    if (number == SYS_capset) {
        return raises_capabilities((uint64_t)arguments[0], (uint64_t)arguments[1]);
    }
    if (number == SYS_prctl && (int)arguments[0] == PR_SET_SECUREBITS) {
        return (arguments[1] & (SECBIT_KEEP_CAPS | SECBIT_NO_SETUID_FIXUP)) != 0;
    }
    return number == SYS_prctl && (int)arguments[0] == PR_SET_KEEPCAPS && (int)arguments[1] != 0;
}

/* The errno of a call that could end the process later because a thread of ours is still there, or
 * 0. Any other call goes ahead: a host that overlooks a failure would keep all its rights. */
static int find_refusal(const struct pause *pause, long number, const long arguments[6])
{
    if (pause->has_company && syncs_deadly_filter(number, arguments)) {
        return ESRCH; /* the kernel's answer for a thread that cannot take the filter */
    }
    /* glibc aborts if a later setgroups() or setgid() fails on our thread alone. */
    return pause->has_libc_company && keeps_or_raises_rights(number, arguments) ? EAGAIN : 0;
}

/* Without a snapshot this makes no system call of its own. */
static long forward_exec(enum wrapped which, long number, const long arguments[6])
{
    if (!call_has_snapshot() || !lifecycle_is_own_process()) {
        return forward(which, number, arguments);
    }
    child_before_exec();
    long result = forward(which, number, arguments);
    call_lose_snapshot();
    child_after_exec();
    return result;
}

static long guard(enum wrapped which, long number, const long arguments[6])
{
    if (number == SYS_execve || number == SYS_execveat) {
        return forward_exec(which, number, arguments);
    }
    if (!needs_threads_stopped(number, arguments)) {
        return forward(which, number, arguments);
    }
    struct pause pause;
    lifecycle_pause(&pause);
    int refusal = find_refusal(&pause, number, arguments);
    if (refusal != 0) {
        lifecycle_resume(&pause);
        errno = refusal;
        return -1;
    }
    long result = forward(which, number, arguments);
    if (result >= 0) {
        /* A child of clone() has no agent, but its exec would still tell a leak check. */
        judge_filter(number, arguments, pause.in_other_process);
    }
    lifecycle_resume(&pause);
    return result;
}

#define TAKE_ARGUMENTS(array, first, last_named)                                                   \
    va_list list;                                                                                  \
    va_start(list, last_named);                                                                    \
    for (size_t i = (first); i < COUNT_OF(array); i++) {                                           \
        (array)[i] = va_arg(list, long);                                                           \
    }                                                                                              \
    va_end(list)

/* libcap and libseccomp make their calls through this. */
HPCMD_API long syscall(long number, ...)
{
    long arguments[6];
    TAKE_ARGUMENTS(arguments, 0, number);
    return guard(SYSCALL, number, arguments);
}

HPCMD_API int prctl(int option, ...)
{
    long arguments[6] = {option};
    TAKE_ARGUMENTS(arguments, 1, option);
    return (int)guard(PRCTL, SYS_prctl, arguments);
}

HPCMD_API int unshare(int flags)
{
    return (int)guard(UNSHARE, SYS_unshare, (const long[6]){flags});
}

HPCMD_API int setns(int fd, int type)
{
    return (int)guard(SETNS, SYS_setns, (const long[6]){fd, type});
}

HPCMD_API int capset(void *header, const void *sets)
{
    return (int)guard(CAPSET, SYS_capset, (const long[6]){(long)header, (long)sets});
}

static int execute(enum wrapped which, long program, char *const words[], char *const environment[])
{
    /* Another library's constructor can run a program before ours has run. */
    if (originals[which] == NULL) {
        find_originals();
    }
    exit_check_before_exec(which != FEXECVE ? (uint64_t)program : 0);
    long result =
        guard(which, SYS_execve, (const long[6]){program, (long)words, (long)environment});
    exit_check_after_exec();
    return (int)result;
}

HPCMD_API int execve(const char *path, char *const words[], char *const environment[])
{
    return execute(EXECVE, (long)path, words, environment);
}

HPCMD_API int execv(const char *path, char *const words[])
{
    return execute(EXECVE, (long)path, words, environ);
}

HPCMD_API int execvpe(const char *file, char *const words[], char *const environment[])
{
    return execute(EXECVPE, (long)file, words, environment);
}

HPCMD_API int execvp(const char *file, char *const words[])
{
    return execute(EXECVPE, (long)file, words, environ);
}

HPCMD_API int fexecve(int fd, char *const words[], char *const environment[])
{
    return execute(FEXECVE, fd, words, environment);
}

static int execute_list(enum wrapped which, const char *program, const char *first, va_list rest,
                        bool has_environment)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    while (va_arg(counted, char *) != NULL) {
        count++;
    }
    va_end(counted);
    char *words[count + 1];
    words[0] = (char *)first;
    for (size_t i = 1; i <= count; i++) {
        words[i] = va_arg(rest, char *);
    }
    return execute(which, (long)program, words, has_environment ? va_arg(rest, char **) : environ);
}

#define LIST_FORM(name, which, has_environment)                                                    \
    HPCMD_API int name(const char *program, const char *first, ...)                                \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = execute_list(which, program, first, rest, has_environment);                   \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_FORM(execl, EXECVE, false)
LIST_FORM(execlp, EXECVPE, false)
LIST_FORM(execle, EXECVE, true)

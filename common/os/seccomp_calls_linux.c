/* The system calls that the agent makes on every architecture, each with the use that needs it. */
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "common/array.h"
#include "common/os/seccomp_calls.h"

enum {
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                   CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
    HELPER_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_VFORK | CLONE_UNTRACED,
    SNAPSHOT_FLAGS = CLONE_PARENT | CLONE_UNTRACED,
};

/* clang-format off */
static const struct known_call common_calls[] = {
    CALL(clone3), UNTRIED(USE_AGENT, clone, 1, THREAD_FLAGS), UNTRIED(USE_AGENT, exit, 0, 0),
    UNTRIED(USE_AGENT, clone, 1, HELPER_FLAGS), CALL(set_robust_list), CALL(get_robust_list),
    CALL(rseq), CALL(gettid), CALL(getpid), CALL(tgkill), CALL(futex), CALL(sched_yield),
    UNTRIED(USE_AGENT, clone, 1, SNAPSHOT_FLAGS), UNTRIED(USE_AGENT, exit_group, 0, 0),
    CALL(getppid), WITH(USE_AGENT, prctl, 1, PR_SET_PDEATHSIG),
    CALL(wait4), WITH(USE_AGENT, kill, 0, INT32_MAX),
    WITH(USE_AGENT, mmap, 0, 0), CALL(munmap), CALL(mremap), CALL(madvise), CALL(brk),
    WITH(USE_AGENT, mprotect, 0, 0),
    CALL(rt_sigprocmask), CALL(rt_sigaction), CALL(rt_sigtimedwait), CALL(signalfd4),
    WITH(USE_AGENT, prctl, 1, PR_SET_NAME), WITH(USE_AGENT, prctl, 1, PR_GET_DUMPABLE),
    CALL(getresuid), CALL(getresgid), CALL(capget), CALL(getrusage), CALL(getrandom),
    CALL(clock_getres), CALL(clock_gettime), CALL(getcwd),
    CALL(openat), CALL(close), CALL(close_range), CALL(read), CALL(pread64),
    CALL(write), CALL(writev), CALL(newfstatat), CALL(getdents64), CALL(fcntl),
    WITH(USE_AGENT, ioctl, 0, -1, FIONBIO), CALL(fchmod), CALL(eventfd2),
    CALL(epoll_create1), CALL(epoll_ctl),
    WITH(USE_AGENT, socket, 3, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), CALL(bind),
    CALL(listen), CALL(accept4), CALL(getsockopt), CALL(sendto),
    UNTRIED(USE_LOADING, rt_sigreturn, 0, 0), UNTRIED(USE_LOADING, restart_syscall, 0, 0),
    UNTRIED(USE_LOADING, fstat, 0, 0),
    WITH(USE_OLD_CALLS, fstat, 0, -1), WITH(USE_OLD_CALLS, prlimit64, 0, -1),
    WITH(USE_OLD_CALLS, epoll_pwait, 0, -1), WITH(USE_OLD_CALLS, membarrier, 0, -1),
    UNTRIED(USE_OLD_CALLS, set_tid_address, 0, 0),
    UNTRIED(USE_OLD_CALLS, clone, 1, THREAD_FLAGS | CLONE_DETACHED),
    WITH(USE_MINCORE, mincore, 0, -1), WITH(USE_MOVE_PAGES, move_pages, 0, -1),
    WITH(USE_PTRACE, ptrace, 0, -1), WITH(USE_PTRACE, waitid, 0, -1),
    WITH(USE_PTRACE, restart_syscall, 0, 0),
    WITH(USE_DESCRIPTORS, statx, 0, -1), WITH(USE_DESCRIPTORS, ioctl, 0, -1, TCGETS),
    WITH(USE_DESCRIPTORS, pidfd_open, 0, -1), WITH(USE_DESCRIPTORS, pidfd_getfd, 0, -1),
    WITH(USE_FILES, faccessat, 0, -1), WITH(USE_FILES, mkdirat, 0, -1),
    WITH(USE_FILES, unlinkat, 0, -1), WITH(USE_FILES, renameat, 0, -1),
    WITH(USE_FILES, fstatfs, 0, -1), WITH(USE_FILES, fdatasync, 0, -1),
    WITH(USE_FILES, fadvise64, 0, -1),
    WITH(USE_LEAK_NOTES, socket, 3, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
    WITH(USE_LEAK_NOTES, connect, 0, -1), WITH(USE_LEAK_NOTES, ppoll, 0, -1),
    WITH(USE_MEMFD, memfd_create, 0, -1), WITH(USE_PIPES, pipe2, 0, -1),
    WITH(USE_SOCKET_PAIRS, socketpair, 1, AF_UNIX), WITH(USE_CAPSET, capset, 0, -1),
    WITH(USE_SOCKET_FILE, connect, 0, -1), WITH(USE_UNSHARE, unshare, 1, CLONE_FILES),
};
/* clang-format on */

const struct known_call *seccomp_call(size_t index)
{
    const struct known_call *call = index < COUNT_OF(common_calls)
                                        ? &common_calls[index]
                                        : &seccomp_own_calls[index - COUNT_OF(common_calls)];
    return call->name != NULL ? call : NULL;
}

#include <errno.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first would open a process-wide pipe and register a fork handler. The others are libuv's
 * exit destructor, which would close that pipe's numbers in the host's descriptor table. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __wrap_uv__signal_global_once_init(void)
{
}

void __wrap_uv__signal_cleanup(void)
{
}

void __wrap_uv__threadpool_cleanup(void)
{
}

void __wrap_uv__process_title_cleanup(void)
{
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* From 1.45 on, a new loop sets up io_uring, which many seccomp filters kill on, and which maps
 * shared memory and may start a kernel thread in the host. libuv does without it on ENOSYS. Of the
 * other calls that it makes by number, the agent needs only close. */
long libuv_syscall(long number, long first)
{
    if (number == SYS_close) {
        return syscall(SYS_close, first);
    }
    errno = ENOSYS;
    return -1;
}

/* libuv asks for the kernel's version only to choose among io_uring's features. */
int libuv_uname(void *out)
{
    (void)out;
    errno = ENOSYS;
    return -1;
}

/* The environment's UV_ variables are meant for the host's own libuv, and another thread's setenv()
 * may free the environment while it is read. */
char *libuv_getenv(const char *name)
{
    (void)name;
    return NULL;
}

/* Every version then waits in the same system call. The thread has all signals blocked already. */
int libuv_epoll_pwait(int fd, struct epoll_event *events, int count, int timeout_ms,
                      const void *mask)
{
    (void)mask;
    return epoll_wait(fd, events, count, timeout_ms);
}

#include "agent/runtime/sandbox.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runtime/libc.h"
#include "common/os/proc.h"

static _Atomic unsigned forbidden;

void sandbox_probe(void)
{
    forbidden = prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0 ? seccomp_probe() : 0;
}

void sandbox_forbid(unsigned deadly)
{
    forbidden |= deadly;
}

/* This reads /proc, since the filter may kill on prctl(PR_GET_SECCOMP). In doubt it says true. */
static bool has_filter(void)
{
    struct buffer status = {0};
    bool has = !proc_read(&status, PROC_SELF "/status") || proc_number(status.data, "Seccomp") != 0;
    buffer_free(&status);
    return has;
}

void sandbox_assume(unsigned deadly, unsigned judged)
{
    unsigned unjudged = seccomp_known_uses() & ~judged;
    forbidden = unjudged != 0 && has_filter() ? deadly | unjudged : deadly;
}

bool sandbox_allows(enum call_use use)
{
    /* A filter that could not be judged at all is recorded as USE_AGENT alone, and the host can
     * still run commands on a thread of its own. */
    unsigned uses = USE_AGENT | use;
    uses |= use == USE_AGENT && libc_makes_old_calls() ? USE_OLD_CALLS : 0;
    return (forbidden & uses) == 0;
}

bool sandbox_kills(enum call_use use)
{
    return (forbidden & use) != 0;
}

/* Every pipe2() of the agent's and of libuv's comes here. systemd's group @ipc has that call, and a
 * pair of sockets serves as well. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_pipe2(int ends[2], int flags)
{
    if (!sandbox_kills(USE_PIPES) && syscall(SYS_pipe2, ends, flags) == 0) {
        return 0;
    }
    if (sandbox_kills(USE_SOCKET_PAIRS)) {
        errno = sandbox_kills(USE_PIPES) ? EPERM : errno;
        return -1;
    }
    /* The kernel defines SOCK_CLOEXEC and SOCK_NONBLOCK as the flags of open(). */
    return socketpair(AF_UNIX, SOCK_STREAM | flags, 0, ends);
}

struct capabilities {
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

static bool transfer(long call, pid_t tid, struct capabilities *sets)
{
    return syscall(call, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, tid},
                   sets->words) == 0;
}

bool sandbox_follow_capabilities(void)
{
    struct capabilities ours = {0};
    struct capabilities kept = {0};
    if (!transfer(SYS_capget, 0, &ours) || !transfer(SYS_capget, getpid(), &kept)) {
        return false;
    }
    /* What is only lowered for a while is not given up, and a later setuid() may need it. */
    for (size_t i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
        kept.words[i].permitted &= ours.words[i].permitted;
        kept.words[i].effective = ours.words[i].effective & kept.words[i].permitted;
        kept.words[i].inheritable &= ours.words[i].inheritable;
    }
    return memcmp(&ours, &kept, sizeof ours) != 0 && !sandbox_kills(USE_CAPSET) &&
           transfer(SYS_capset, 0, &kept);
}

bool sandbox_has_capabilities(void)
{
    struct capabilities ours = {0};
    return !transfer(SYS_capget, 0, &ours) || ours.words[0].permitted != 0 ||
           ours.words[1].permitted != 0;
}

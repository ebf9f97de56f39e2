#include "agent/host/sandbox.h"

#include <linux/capability.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/host/libc.h"

static _Atomic unsigned forbidden;

void sandbox_probe(void)
{
    forbidden = prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0 ? seccomp_probe() : 0;
}

void sandbox_forbid(unsigned deadly)
{
    forbidden |= deadly;
}

void sandbox_assume(unsigned deadly)
{
    forbidden = deadly;
}

bool sandbox_allows(enum call_use use)
{
    unsigned uses = use == USE_AGENT && libc_makes_old_calls() ? USE_AGENT | USE_OLD_CALLS : use;
    return (forbidden & uses) == 0;
}

struct capabilities {
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

static bool transfer(long call, pid_t tid, struct capabilities *sets)
{
    return syscall(call, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, tid},
                   sets->words) == 0;
}

void sandbox_follow_capabilities(void)
{
    struct capabilities ours = {0};
    struct capabilities kept = {0};
    if (!transfer(SYS_capget, 0, &ours) || !transfer(SYS_capget, getpid(), &kept)) {
        return;
    }
    /* What is only lowered for a while is not given up, and a later setuid() may need it. */
    for (size_t i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
        kept.words[i].permitted &= ours.words[i].permitted;
        kept.words[i].effective = ours.words[i].effective & kept.words[i].permitted;
        kept.words[i].inheritable &= ours.words[i].inheritable;
    }
    if (memcmp(&ours, &kept, sizeof ours) != 0) {
        transfer(SYS_capset, 0, &kept);
    }
}

bool sandbox_has_capabilities(void)
{
    struct capabilities ours = {0};
    return !transfer(SYS_capget, 0, &ours) || ours.words[0].permitted != 0 ||
           ours.words[1].permitted != 0;
}

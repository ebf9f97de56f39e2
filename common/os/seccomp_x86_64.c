#include <linux/audit.h>

#include "common/os/seccomp_calls.h"

const uint32_t seccomp_architecture = AUDIT_ARCH_X86_64;

const struct known_call seccomp_own_calls[] = {
    CALL(alarm),
    CALL(dup2),
    CALL(readlink),
    CALL(poll),
    CALL(epoll_wait),
    WITH(USE_OLD_CALLS, open, 0, -1),
    WITH(USE_OLD_CALLS, stat, 0, -1),
    WITH(USE_OLD_CALLS, lstat, 0, -1),
    WITH(USE_OLD_CALLS, getrlimit, 0, -1),
    WITH(USE_OLD_CALLS, setitimer, 0, -1),
    {0},
};

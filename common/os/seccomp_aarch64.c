#include <linux/audit.h>

#include "common/os/seccomp_calls.h"

const uint32_t seccomp_architecture = AUDIT_ARCH_AARCH64;

const struct known_call seccomp_own_calls[] = {
    CALL(setitimer), CALL(dup3), CALL(readlinkat), CALL(ppoll), CALL(epoll_pwait), {0},
};

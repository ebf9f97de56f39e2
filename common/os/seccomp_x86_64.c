#include <linux/audit.h>

#include "common/os/seccomp_calls.h"

const uint32_t seccomp_architecture = AUDIT_ARCH_X86_64;

const struct known_call seccomp_own_calls[] = {
    CALL(alarm), CALL(dup2), CALL(readlink), CALL(poll), CALL(epoll_wait), {0},
};

/* For the lists of our system calls: seccomp_calls_linux.c has those that all architectures share.
 */
#pragma once

#include <sys/syscall.h>

#include "common/os/seccomp.h"

/* clang-format off */
#define CALL(name) {#name, SYS_##name, USE_AGENT, true, 0, {0}}
#define WITH(use, name, known, ...) {#name, SYS_##name, use, true, known, {__VA_ARGS__}}
#define UNTRIED(use, name, known, first) {#name, SYS_##name, use, false, known, {first}}
/* clang-format on */

/* Those that libc makes by another name elsewhere. Ends with an entry whose name is NULL. */
extern const struct known_call seccomp_own_calls[];

/* A real memory cgroup for the tests of one program: below its own in version 1, and below the root
 * in version 2, which lets no cgroup with processes in it have limited children.
 */
#pragma once

#include "tests/support/harness.h"

/* In main(), around the tests. */
void cgroup_create(void);
void cgroup_remove(void);

/* A test that makes cgroups in this folder removes them. */
const char *cgroup_folder(void);
void cgroup_set_limit(uint64_t bytes);
/* As host_start(), for a command without single quotes. The cgroup gets no swap. */
struct host cgroup_start_host(uint64_t limit_bytes, const char *command);
/* As shell(), but inside the cgroup, as under "docker exec". */
struct outcome cgroup_shell(const char *command);
/* All that the kernel charges to it, caches too. */
int64_t cgroup_charged_bytes(void);
/* How many processes the kernel has killed in it so far. */
int64_t cgroup_oom_kills(void);

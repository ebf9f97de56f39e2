/* What the tests of attaching share. */
#pragma once

#include "tests/support/harness.h"

#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups "

/* Copies hpcmd, the agent and these hosts into the test's folder, where any user can run them. */
void attaching_copy_programs(const char *hosts);
/* Runs malloc_info with `cli`, which must load or wake the agent, say so, and get an answer. */
void attaching_succeeds(const char *cli, pid_t pid);
int attaching_agent_threads(pid_t pid);
int attaching_agent_copies(pid_t pid);
/* The mappings, descriptors and threads, for comparing before and after. */
char *attaching_footprint(pid_t pid);
/* Asks to attach, and checks that the refusal has these words and leaves the process as it was. */
void attaching_is_refused(const char *cli, pid_t pid, const char *options, const char *cause,
                          const char *remedy);
/* The system call that the main thread waits in, or -1. */
long attaching_waits_in(pid_t pid);
/* Runs every command of the table but the profiler's, watch and detach. Each must succeed, or,
 * unless `must_support_all`, say that the allocator does not support it. */
void attaching_run_every_command(pid_t pid, bool must_support_all);
/* A host that the kernel kills on any call that seccomp_call() does not list. */
struct host attaching_start_allowing_our_calls(void);
/* For a host that answers "ok" while it is well. */
void attaching_check_and_finish(struct host *host);

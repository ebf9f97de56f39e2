/* Which system calls a ptrace stop leaves as they were. To a sleeping call a stop looks like a
 * signal: one that has done part of its work returns that part, and nothing can undo this.
 */
#pragma once

#include "common/os/tracee.h"

enum call_kind {
    CALL_RESTARTS,   /* a wait that goes on after the stop */
    CALL_WORKS,      /* it sleeps for a disk or a lock of the kernel's, and no stop ends that */
    CALL_MAPS,       /* the same for a page fault or a change of the memory map, mostly briefly */
    CALL_MAY_CHANGE, /* all others, and any in doubt */
};

/* What may be done to learn about the descriptor of a read. Pipes need nothing. */
struct descriptor_access {
    pid_t pid; /* these two as our system calls name them */
    pid_t tid;
    bool may_ask;          /* the calls of USE_DESCRIPTORS are allowed */
    bool may_copy_sockets; /* a copy gives a socket our net_cls and net_prio cgroups */
};

enum call_kind tracee_judge_call(const struct blocked_call *call,
                                 const struct descriptor_access *access);
/* For messages; NULL for a call that is seldom waited in. */
const char *tracee_call_name(long number);
/* True for the waits that only this architecture has. */
bool tracee_is_own_wait(long number);

/* Makes a frozen copy of a process into which nothing is loaded.
 *
 * A borrowed thread starts one more thread, the deputy, and is given back. The deputy clones the
 * process, waits for that copy, and exits. The kernel reaps a thread by itself, so neither the
 * process nor its init ever has a child to wait for.
 *
 * The two run only a system call and a sigreturn that the program has among its own code. Their
 * stack is two constant signal frames in the program's padding: the first waits, and the second
 * exits. So wherever we are killed, both end by themselves.
 */
#pragma once

#include "cli/attach/target.h"

#define DEPUTY_NAME "hpcmd-snapshot"

/* Set `target`; the rest starts zeroed. All calls must come from one thread. */
struct deputy {
    struct target *target;
    uint64_t frames;
    pid_t tid;  /* 0 while there is none */
    pid_t copy; /* the same */
    bool is_traced;
};

/* Touches nothing. The target's memory must be open. */
bool deputy_prepare(struct deputy *deputy, struct error *err);
/* Call deputy_end() whatever the result. `force` is as for attach_agent(). */
bool deputy_start(struct deputy *deputy, bool force, struct error *err);
/* This is all that must happen while the threads are stopped. */
bool deputy_clone(struct deputy *deputy, unsigned limit_s, struct error *err);
/* Ties the copy's life to the process's and to ours, and leaves the deputy to wait for it. */
bool deputy_settle(struct deputy *deputy, struct error *err);
/* Attends to all that we trace, without waiting: reaps those that have ended, and lets go of any
 * thread that has reached its stop late. */
void deputy_sweep(struct deputy *deputy);
/* Kills the copy, and waits a moment for the deputy to go. It may be started again. */
void deputy_end(struct deputy *deputy);

/* Decides whether a thread may be stopped, for snapshots and for attaching alike.
 *
 * The kernel names the call of a sleeping thread only, and one that runs may be in the middle of a
 * transfer. But a stop cuts a transfer short where it would have slept, so a thread that is at risk
 * is soon seen asleep in one. The few calls that end early without ever sleeping, such as a large
 * getrandom(), show in the thread's share of time in the kernel, unless page faults
 * explain that share.
 */
#pragma once

#include "common/os/tracee_calls.h"

enum {
    TRACEE_WATCH_MS = 10
};

enum activity {
    ACTIVITY_RUNNING, /* or it may not be looked at */
    ACTIVITY_SAFE_WAIT,
    ACTIVITY_UNSAFE_WAIT,
    ACTIVITY_UNINTERRUPTIBLE,
    ACTIVITY_MAPPING, /* uninterruptible too, but a stop that waits for it does no harm */
};

/* Only a thread with HABIT_SAFE may be stopped while it runs. */
enum habit {
    HABIT_UNKNOWN, /* a longer watch may tell */
    HABIT_SAFE,
    HABIT_UNSAFE_WAITS,
    HABIT_BULK_WRITES,
    HABIT_IN_KERNEL,
};

/* Set `access`, and the pid and tid of `call`; the rest starts zeroed. */
struct tracee_watch {
    struct descriptor_access access;
    struct blocked_call call; /* at the last look */
    enum activity activity;
    enum habit habit;
    bool is_settled;           /* a longer watch would not change `habit` */
    long unsafe_call;          /* with HABIT_UNSAFE_WAITS */
    uint64_t discounted_bytes; /* of one write that was not the thread's own doing */
    bool was_in_safe_sleep;
    bool was_mapping;
    uint64_t start_ns;
    uint64_t start_run_ns;
    uint64_t start_faults;
    /* The thread's counters since when it has not slept. */
    uint64_t sleeps;
    uint64_t run_ns;
};

/* Looks without stopping the thread. Stop it at once afterwards, before it can enter another call.
 */
enum activity tracee_look(struct tracee_watch *watch);
/* Call when the thread is first seen running, and then look often for TRACEE_WATCH_MS, or for
 * longer if it gets no processor. */
void tracee_watch_begin(struct tracee_watch *watch);
/* Sets `habit` from the looks so far, or from the thread's whole life if no watch has begun. */
enum habit tracee_watch_judge(struct tracee_watch *watch);

/* A job that the agent's thread does by the clock. Its state is static, so that it goes on where it
 * was when the thread has left for a call of the host and come back.
 */
#pragma once

#include <stdint.h>

#define JOB_NEVER UINT64_MAX

struct job {
    /* When `run` is next due, on clock_now_ns(). It is asked often, and notices a changed setting.
     */
    uint64_t (*due_ns)(void);
    void (*run)(void);
    /* Optional. The thread is leaving, and its descriptors with it. */
    void (*interrupt)(void);
    /* Optional. In a forked child. */
    void (*forget)(void);
};

extern const struct job job_sampling;
extern const struct job job_polling;
extern const struct job job_profiling;
extern const struct job job_trimming;
extern const struct job job_threshold;

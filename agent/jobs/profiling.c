/* Lets a running profile take up the allocators of libraries that are loaded meanwhile. */
#include "agent/dispatch/call.h"
#include "agent/jobs/job.h"
#include "agent/track/linked_heaps.h"
#include "agent/track/sampler.h"
#include "common/os/system.h"

enum {
    PERIOD_MS = 250
};

static uint64_t next_ns;

static uint64_t due_ns(void)
{
    return sampler_state() != NULL ? next_ns : JOB_NEVER;
}

static void run(void)
{
    call_lock();
    if (sampler_state() != NULL) {
        linked_heaps_poll();
    }
    call_unlock();
    next_ns = clock_after_ms(PERIOD_MS);
}

const struct job job_profiling = {.due_ns = due_ns, .run = run};

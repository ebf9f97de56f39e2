#include <time.h>

#include "agent/history/budget.h"

/* Not the wall clock: one reading during which the cgroup was throttled for 100 ms would silence
 * the sampler for 100 s. */
uint64_t budget_cost_clock_ns(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#include "agent/allocators/errand.h"
#include "agent/history/budget.h"
#include "common/os/system.h"

/* Not the wall clock: one reading during which the cgroup was throttled for 100 ms would silence
 * the sampler for 100 s. */
uint64_t budget_cost_clock_ns(void)
{
    return clock_thread_ns() + errand_cost_ns();
}

#include "agent/history/budget.h"
#include "common/os/system.h"

/* A thread's own time is counted only in ticks of 16 ms. */
uint64_t budget_cost_clock_ns(void)
{
    return clock_now_ns();
}

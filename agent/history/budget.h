/* Holds a recurring task to a share of the time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct budget {
    uint64_t one_in;   /* 1000 for 0.1% */
    uint64_t burst_ns; /* the most that a quiet spell saves up */
    uint64_t paid_ns;  /* when all that was spent has been earned; starts as 0 */
};

/* The clock that measures costs, on one thread. */
uint64_t budget_cost_clock_ns(void);

/* When the task may run again, on clock_now_ns(). It may lie in the past. */
static inline uint64_t budget_ready_ns(const struct budget *budget)
{
    uint64_t credit_ns = budget->burst_ns * budget->one_in;
    return budget->paid_ns > credit_ns ? budget->paid_ns - credit_ns : 0;
}

static inline void budget_spend(struct budget *budget, uint64_t start_ns, uint64_t cost_ns)
{
    budget->paid_ns =
        (budget->paid_ns > start_ns ? budget->paid_ns : start_ns) + cost_ns * budget->one_in;
}

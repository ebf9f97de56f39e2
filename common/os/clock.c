/* Spans and deadlines, on the platform's clock. */
#include "common/array.h"
#include "common/os/system.h"

double clock_ns_as_ms(int64_t ns)
{
    int64_t us = ns / 1000;
    return (double)us / 1000;
}

double clock_ms_since(uint64_t start_ns)
{
    return clock_ns_as_ms((int64_t)(clock_now_ns() - start_ns));
}

uint64_t clock_after_ms(uint64_t ms)
{
    return clock_now_ns() + min_u64(ms, UINT64_C(1) << 42) * NS_PER_MS;
}

uint64_t clock_ns_until(uint64_t deadline_ns)
{
    return deadline_ns - min_u64(clock_now_ns(), deadline_ns);
}

uint64_t clock_ms_until(uint64_t deadline_ns)
{
    return (clock_ns_until(deadline_ns) + NS_PER_MS - 1) / NS_PER_MS;
}

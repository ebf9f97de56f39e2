#include "agent/dispatch/lease.h"

#include <stdatomic.h>

static _Atomic uint64_t lease_ms;
static _Atomic uint64_t unrenewed_ms;

void lease_begin(uint64_t duration_ms)
{
    unrenewed_ms = 0;
    lease_ms = duration_ms;
}

void lease_renew(void)
{
    unrenewed_ms = 0;
}

bool lease_spend(uint64_t ms)
{
    unrenewed_ms += ms;
    return lease_ms != 0 && unrenewed_ms > lease_ms;
}

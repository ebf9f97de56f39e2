#include "agent/runtime/guest.h"

/* Not fesetenv(), which would make the agent need libm. */
void guest_reset_floating_point(void)
{
    __asm__ volatile("msr fpcr, xzr");
}

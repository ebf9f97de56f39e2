#include <xmmintrin.h>

#include "agent/runtime/guest.h"

enum {
    DEFAULT_MXCSR = 0x1f80
};

/* Not fesetenv(), which would make the agent need libm. */
void guest_reset_floating_point(void)
{
    _mm_setcsr(DEFAULT_MXCSR);
    __asm__ volatile("fninit");
}

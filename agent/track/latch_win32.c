#include "agent/track/latch.h"

#include "agent/runtime/nt_win32.h"
#include "agent/track/forks.h"

enum {
    SPINS = 200,
    YIELDS = 200,
    NAPS = 100 /* each a tick of the clock, of up to 16 ms */
};

uint32_t latch_mark = 1U << LATCH_SHIFT;
_Atomic uint64_t latch_timeouts;

bool latch_wait(latch *word, uint32_t *value)
{
    for (unsigned attempt = 0; attempt < SPINS + YIELDS + NAPS; attempt++) {
        uint32_t seen = atomic_load_explicit(word, memory_order_relaxed);
        *value = seen & LATCH_VALUE_MASK;
        if (seen == *value && atomic_compare_exchange_strong(word, &seen, *value | latch_mark)) {
            return true;
        }
        /* The exit has ended its holder, and every DLL that cleans up would wait again. */
        if (RtlDllShutdownInProgress()) {
            return false;
        }
        /* At last a sleep, since a yield does not always let a holder of lower priority run. */
        if (attempt >= SPINS) {
            Sleep(attempt >= SPINS + YIELDS ? 1 : 0);
        }
    }
    latch_timeouts++;
    return false;
}

/* Nothing forks. */
void latch_after_fork(void)
{
}

void forks_follow(void (*in_child)(void))
{
    (void)in_child;
}

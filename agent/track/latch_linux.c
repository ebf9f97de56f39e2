#include "agent/track/latch.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/os/cpu.h"

enum {
    SPINS = 200,
    NAPS = 10000,
    NAP_NS = 50000,
    MARKS = 255
};

uint32_t latch_mark = 1U << LATCH_SHIFT;
_Atomic uint64_t latch_timeouts;

bool latch_wait(latch *word, uint32_t *value)
{
    for (unsigned attempt = 0; attempt < SPINS + NAPS; attempt++) {
        uint32_t seen = atomic_load_explicit(word, memory_order_relaxed);
        *value = seen & LATCH_VALUE_MASK;
        if (seen - *value != latch_mark &&
            atomic_compare_exchange_strong(word, &seen, *value | latch_mark)) {
            return true;
        }
        /* A sleep, since a yield would not let a holder of lower priority run. Nobody wakes it. */
        if (attempt >= SPINS) {
            cpu_raw_syscall(SYS_futex,
                            (const long[6]){(long)word, FUTEX_WAIT_PRIVATE, seen,
                                            (long)&(struct timespec){.tv_nsec = NAP_NS}});
        }
    }
    latch_timeouts++;
    return false;
}

void latch_after_fork(void)
{
    latch_mark = ((latch_mark >> LATCH_SHIFT) % MARKS + 1) << LATCH_SHIFT;
}

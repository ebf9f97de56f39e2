#include "agent/runtime/patience.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/array.h"
#include "common/os/cpu.h"
#include "common/os/system.h"

enum {
    FIRST_NAP_NS = 10000,
    MAX_COUNTED_MS = 100
};

struct patience patience_of_ms(uint64_t ms)
{
    return (struct patience){ms * NS_PER_MS, clock_now_ns(), FIRST_NAP_NS};
}

void patience_shorten(struct patience *patience, uint64_t ms)
{
    patience->left_ns = min_u64(patience->left_ns, ms * NS_PER_MS);
}

bool patience_lasts(struct patience *patience)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t spent_ns = min_u64(now_ns - patience->last_ns, MAX_COUNTED_MS * NS_PER_MS);
    patience->last_ns = now_ns;
    patience->left_ns -= min_u64(spent_ns, patience->left_ns);
    return patience->left_ns > 0;
}

bool patience_nap(struct patience *patience)
{
    if (!patience_lasts(patience)) {
        return false;
    }
    /* A sleep, since a real-time thread yields to no ordinary one. */
    uint32_t never_woken = 0;
    struct timespec nap = {.tv_nsec = (long)patience->nap_ns};
    cpu_raw_syscall(SYS_futex,
                    (const long[6]){(long)&never_woken, FUTEX_WAIT_PRIVATE, 0, (long)&nap});
    patience->nap_ns = min_u64(patience->nap_ns * 2, NS_PER_MS);
    return true;
}

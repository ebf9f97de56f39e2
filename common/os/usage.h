/* The process's memory as the kernel counts it. A figure that it does not tell is FIGURE_UNKNOWN.
 */
#pragma once

#include "common/error.h"
#include "common/units.h"

struct usage {
    uint64_t rss_bytes;
    uint64_t swap_bytes;
    uint64_t peak_rss_bytes;
    uint64_t virtual_bytes;
    uint64_t threads; /* the agent's too */
    uint64_t minor_faults;
    uint64_t major_faults;
};

/* From the kernel's counters, so the cost does not grow with the process. */
bool usage_read(struct usage *usage, struct error *err);

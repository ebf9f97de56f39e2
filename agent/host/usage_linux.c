#include "agent/host/usage.h"

#include <sys/resource.h>

#include "common/os/proc.h"

bool usage_read(struct usage *usage, struct error *err)
{
    struct buffer status = {0};
    bool ok = proc_read(&status, PROC_SELF "/status") ||
              error_errno(err, ERROR_FAILED, "cannot read " PROC_SELF "/status");
    struct rusage counts;
    bool counted = getrusage(RUSAGE_SELF, &counts) == 0;
    *usage = (struct usage){
        .rss_bytes = proc_number(status.data, "VmRSS"),
        .swap_bytes = proc_number(status.data, "VmSwap"),
        .peak_rss_bytes = proc_number(status.data, "VmHWM"),
        .virtual_bytes = proc_number(status.data, "VmSize"),
        .threads = proc_number(status.data, "Threads"),
        .minor_faults = counted ? (uint64_t)counts.ru_minflt : FIGURE_UNKNOWN,
        .major_faults = counted ? (uint64_t)counts.ru_majflt : FIGURE_UNKNOWN,
    };
    buffer_free(&status);
    return ok;
}

#include "common/os/usage.h"

#include "agent/runtime/nt_win32.h"
#include "common/os/text_win32.h"

static uint64_t count_threads(void)
{
    uint64_t count = 0;
    for (HANDLE thread = nt_next_thread(NULL); thread != NULL; count++) {
        HANDLE next = nt_next_thread(thread);
        CloseHandle(thread);
        thread = next;
    }
    return count > 0 ? count : FIGURE_UNKNOWN;
}

bool usage_read(struct usage *usage, struct error *err)
{
    VM_COUNTERS counters;
    NTSTATUS status = NtQueryInformationProcess(GetCurrentProcess(), ProcessVmCounters, &counters,
                                                sizeof counters, NULL);
    if (status != 0) {
        SetLastError(RtlNtStatusToDosError(status));
        return error_windows(err, ERROR_FAILED, "cannot read the process's memory counters");
    }
    /* Windows counts neither what a process has in the page file, nor the two kinds of fault apart.
     */
    *usage = (struct usage){.rss_bytes = counters.WorkingSetSize,
                            .swap_bytes = FIGURE_UNKNOWN,
                            .peak_rss_bytes = counters.PeakWorkingSetSize,
                            .virtual_bytes = counters.VirtualSize,
                            .threads = count_threads(),
                            .minor_faults = FIGURE_UNKNOWN,
                            .major_faults = FIGURE_UNKNOWN};
    return true;
}

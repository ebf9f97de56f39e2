#include "common/os/usage.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "common/os/proc.h"
#include "common/os/subject.h"

enum {
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12
};

static void read_faults(struct usage *usage, struct subject subject, struct buffer *text)
{
    struct rusage counts;
    usage->minor_faults = usage->major_faults = FIGURE_UNKNOWN;
    if (subject.pid == 0 && getrusage(RUSAGE_SELF, &counts) == 0) {
        usage->minor_faults = (uint64_t)counts.ru_minflt;
        usage->major_faults = (uint64_t)counts.ru_majflt;
    } else if (subject.pid != 0 && proc_read(text, "/proc/%d/stat", subject.pid)) {
        usage->minor_faults = strtoull(proc_stat_field(text->data, STAT_MINOR_FAULTS), NULL, 10);
        usage->major_faults = strtoull(proc_stat_field(text->data, STAT_MAJOR_FAULTS), NULL, 10);
    }
}

bool usage_read(struct usage *usage, struct error *err)
{
    struct subject subject = subject_get();
    if (subject.folder == NULL) {
        *usage = (struct usage){FIGURE_UNKNOWN, FIGURE_UNKNOWN, FIGURE_UNKNOWN, FIGURE_UNKNOWN,
                                FIGURE_UNKNOWN, FIGURE_UNKNOWN, FIGURE_UNKNOWN};
        return true;
    }
    struct buffer status = {0};
    bool ok = proc_read(&status, "%s/status", subject.folder) ||
              error_errno(err, ERROR_FAILED, "cannot read %s/status", subject.folder);
    *usage = (struct usage){
        .rss_bytes = proc_number(status.data, "VmRSS"),
        .swap_bytes = proc_number(status.data, "VmSwap"),
        .peak_rss_bytes = proc_number(status.data, "VmHWM"),
        .virtual_bytes = proc_number(status.data, "VmSize"),
        .threads = proc_number(status.data, "Threads"),
    };
    usage->threads -= usage->threads != FIGURE_UNKNOWN ? subject.added_threads : 0;
    read_faults(usage, subject, &status);
    buffer_free(&status);
    return ok;
}

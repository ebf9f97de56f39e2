#include "cli/service/members.h"

#include <limits.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cli/attach/deputy.h"
#include "common/text.h"

enum {
    STAT_EXIT_SIGNAL = 38
};

bool members_check_platform(struct error *err)
{
    (void)err;
    return true;
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat first;
    struct stat second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Another user's hpcmd shows only its name. */
static bool runs_hpcmd(const struct process *process, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", process->pid);
    return strcmp(name, "hpcmd") == 0 || is_same_file(path, "/proc/self/exe");
}

/* A snapshot's helper shares its parent's memory, and so does a child of vfork() until its exec. */
static bool borrows_memory(const struct process *process)
{
    return syscall(SYS_kcmp, process->pid, process->parent_pid, KCMP_VM, 0, 0) == 0;
}

enum member_kind members_classify(const struct process *process)
{
    if (process->is_kernel_thread || process->state == 'Z' || process->state == 'X') {
        return MEMBER_NONE;
    }
    struct buffer text = {0};
    /* A snapshot has no exit signal, and until it names itself the name of an agent's thread. */
    bool is_unsignalled = proc_read(&text, "/proc/%d/stat", process->pid) &&
                          text_starts_with(proc_stat_field(text.data, STAT_EXIT_SIGNAL), "0 ");
    const char *name = proc_read(&text, "/proc/%d/comm", process->pid) ? text_trim(text.data) : "";
    enum member_kind kind = MEMBER_PROGRAM;
    if (strcmp(name, DEPUTY_NAME) == 0) {
        kind = MEMBER_SNAPSHOT;
    } else if ((is_unsignalled && text_starts_with(name, "hpcmd")) || runs_hpcmd(process, name) ||
               borrows_memory(process)) {
        kind = MEMBER_NONE;
    }
    buffer_free(&text);
    return kind;
}

bool members_reads_our_output(const struct process *process)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/0", process->pid);
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode) &&
           is_same_file(path, "/proc/self/fd/1");
}

uint64_t members_age_ms(const struct process *process)
{
    struct timespec now;
    if (clock_gettime(CLOCK_BOOTTIME, &now) != 0) {
        return FIGURE_UNKNOWN;
    }
    uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    uint64_t start_ms = process->start_time * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return now_ms - min_u64(start_ms, now_ms);
}

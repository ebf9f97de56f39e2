#include "cli/service/members.h"

bool members_check_platform(struct error *err)
{
    error_set(err, ERROR_UNSUPPORTED,
              "--tree, --attach, unit: and cgroup: are not supported on Windows");
    return error_hint(err, "give each process's pid");
}

enum member_kind members_classify(const struct process *process)
{
    (void)process;
    return MEMBER_NONE;
}

bool members_reads_our_output(const struct process *process)
{
    (void)process;
    return false;
}

uint64_t members_age_ms(const struct process *process)
{
    (void)process;
    return FIGURE_UNKNOWN;
}

bool members_of_unit(const char *name, struct buffer *home, pid_list *pids, struct error *err)
{
    (void)home;
    (void)name;
    (void)pids;
    return members_check_platform(err);
}

bool members_of_cgroup(const char *path, pid_list *pids, struct error *err)
{
    (void)path;
    (void)pids;
    return members_check_platform(err);
}

/* Each platform provides these functions, which tell what belongs to a service. */
#pragma once

#include "cli/client/process.h"
#include "common/units.h"

/* Fails with ERROR_UNSUPPORTED where a service cannot be a target. */
bool members_check_platform(struct error *err);

enum member_kind {
    MEMBER_PROGRAM,
    MEMBER_SNAPSHOT, /* one that hpcmd or an agent took */
    MEMBER_NONE      /* hpcmd or a helper of its, or a process with no memory of its own */
};

enum member_kind members_classify(const struct process *process);
/* FIGURE_UNKNOWN if the system does not tell. */
uint64_t members_age_ms(const struct process *process);
/* As grep does in "hpcmd nginx diagnose --attach | grep nginx". */
bool members_reads_our_output(const struct process *process);

/* Both append to `pids`, the processes of the groups below included, and fail if there is none.
 * An empty `home` gets where the unit lies, and later only a unit of that place counts. */
bool members_of_unit(const char *name, struct buffer *home, pid_list *pids, struct error *err);
bool members_of_cgroup(const char *path, pid_list *pids, struct error *err);

#include "cli/attach/policy.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "cli/attach/frame.h"
#include "common/os/limit.h"
#include "common/os/seccomp.h"
#include "common/text.h"
#include "common/units.h"

#define FORCE_HINT "--force attaches all the same, and may kill the process"

bool policy_check_limits(const struct target *target, size_t library_bytes, struct error *err)
{
    struct buffer text = {0};
    const char *limit = proc_read(&text, "%s/limits", target->folder)
                            ? proc_field(text.data, "Max file size")
                            : NULL;
    bool fits = limit == NULL || text_starts_with(limit, "unlimited") ||
                strtoull(limit, NULL, 10) >= library_bytes;
    buffer_free(&text);
    if (!fits) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d may not write a file as large as the agent, and would get SIGXFSZ",
                  target->process.pid);
        return error_hint(err, "raise its limit: prlimit --pid %d --fsize=%zu", target->process.pid,
                          library_bytes);
    }
    return true;
}

bool policy_check_room(const struct target *target, size_t library_bytes, struct error *err)
{
    /* The process is charged for its copy of the library, and for the agent's first pages. */
    uint64_t needed_bytes = library_bytes + 2 * MIB;
    struct memory_limit limit;
    if (!limit_read_other(target->folder, &limit) || limit.room_bytes >= needed_bytes) {
        return true;
    }
    error_set(err, ERROR_NO_MEMORY,
              "the agent needs about %s, and the memory limit of process %d leaves only %s",
              units_bytes(needed_bytes).text, target->process.pid,
              units_bytes(limit.room_bytes).text);
    return error_hint(err, "raise the limit, or accept the risk of an OOM kill with --force");
}

typedef void filter_judge(const struct sock_filter *filter, size_t length, void *verdict);

/* The kernel shows filters only to a reader that has CAP_SYS_ADMIN and no filter itself. */
static bool read_filters(pid_t tid, filter_judge *judge, void *verdict)
{
    static struct sock_filter filter[BPF_MAXINSNS];
    for (long index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter);
        if (length < 0) {
            return index > 0 && errno == ENOENT;
        }
        judge(filter, (size_t)length, verdict);
    }
}

static void judge_for_agent(const struct sock_filter *filter, size_t length, void *verdict)
{
    seccomp_judge(filter, length, verdict);
}

static bool is_same_file(const struct target *target, const char *name)
{
    char theirs[96];
    char ours[96];
    snprintf(theirs, sizeof theirs, "%s/%s", target->folder, name);
    snprintf(ours, sizeof ours, "/proc/self/%s", name);
    struct stat first;
    struct stat second;
    return stat(theirs, &first) == 0 && stat(ours, &second) == 0 && first.st_ino == second.st_ino &&
           first.st_dev == second.st_dev;
}

/* In a container every process has the runtime's filter. One that has no more filters than we
 * has only that, and we can try it on ourselves. */
static bool shares_our_filters(const struct target *target, uint64_t filters)
{
    struct buffer text = {0};
    struct buffer group = {0};
    bool same =
        filters != FIGURE_UNKNOWN && proc_read(&text, "/proc/self/status") &&
        proc_number(text.data, "Seccomp_filters") == filters && is_same_file(target, "ns/pid") &&
        is_same_file(target, "ns/mnt") && proc_read(&text, "/proc/self/cgroup") &&
        proc_read(&group, "%s/cgroup", target->folder) && strcmp(text.data, group.data) == 0;
    buffer_free(&text);
    buffer_free(&group);
    return same;
}

static bool refuse_unreadable(struct target *target, struct error *err)
{
    target->is_filtered = true;
    error_set(err, ERROR_PERMISSION,
              "process %d has a seccomp filter that might kill it on the agent's system calls, and "
              "we may not read it",
              target->process.pid);
    return error_hint(err, "root outside a container can read it; " FORCE_HINT);
}

static bool may_read_filters(void)
{
    struct buffer status = {0};
    const char *rights =
        proc_read(&status, "/proc/self/status") ? proc_field(status.data, "CapEff") : NULL;
    bool may = rights != NULL && (strtoull(rights, NULL, 16) >> CAP_SYS_ADMIN & 1) != 0 &&
               proc_number(status.data, "Seccomp") != SECCOMP_MODE_FILTER;
    buffer_free(&status);
    return may;
}

bool policy_check_judgeable(struct target *target, bool force, struct error *err)
{
    struct buffer status = {0};
    bool ok = force || !proc_read(&status, "%s/status", target->folder) ||
              proc_number(status.data, "Seccomp") != SECCOMP_MODE_FILTER || may_read_filters() ||
              shares_our_filters(target, proc_number(status.data, "Seccomp_filters"));
    buffer_free(&status);
    return ok || refuse_unreadable(target, err);
}

static unsigned find_needed_uses(const struct target *target)
{
    bool has_file = target->agent_path[0] != '\0' || target_find_file(target, "libhpcmd") != NULL;
    return USE_AGENT | USE_LOADING | (has_file ? 0 : USE_MEMFD) |
           (target->is_split || target->family == FAMILY_MUSL ? USE_OLD_CALLS : 0);
}

static bool check_seccomp(struct target *target, pid_t tid, const char *status, bool force,
                          struct attach_request *request, struct error *err)
{
    pid_t pid = target->process.pid;
    uint64_t mode = proc_number(status, "Seccomp");
    struct seccomp_verdict verdict = {0};
    if (mode == SECCOMP_MODE_DISABLED || mode == FIGURE_UNKNOWN) {
        return true;
    }
    if (mode == SECCOMP_MODE_STRICT) {
        target->is_filtered = true;
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d is in seccomp's strict mode, where loading the agent would kill it",
                  pid);
        return error_hint(err, "diagnose and the other commands that only read need no agent");
    }
    bool is_known = read_filters(tid, judge_for_agent, &verdict);
    if (!is_known && shares_our_filters(target, proc_number(status, "Seccomp_filters"))) {
        verdict.deadly = seccomp_probe();
        is_known = true;
    }
    if (is_known && (verdict.deadly & find_needed_uses(target)) == 0) {
        request->exact_deadly_calls = (int32_t)verdict.deadly;
        request->deadly_calls =
            (int32_t)verdict.deadly | ((verdict.deadly & USES_ONCE_OF_AGENT) != 0 ? USE_AGENT : 0);
        return true;
    }
    /* The agent will try the filter in a copy of the process before it starts its thread. */
    request->deadly_calls = -1;
    if (force) {
        return true;
    }
    if (!is_known || (verdict.deadly & USE_LOADING) != 0) {
        seccomp_avoid_restart_call(tid);
    }
    if (!is_known) {
        return refuse_unreadable(target, err);
    }
    target->is_filtered = true;
    if ((verdict.deadly & find_needed_uses(target)) == USE_MEMFD) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d has a seccomp filter that kills on memfd_create, and it cannot run "
                  "the agent's file where hpcmd has it",
                  pid);
        return error_hint(err,
                          "install hpcmd where the process sees it (under NoExecPaths=, in one "
                          "of its ExecPaths=), or preload the agent");
    }
    error_set(err, ERROR_UNSUPPORTED,
              "process %d has a seccomp filter that can kill it on the agent's system calls%s%s",
              pid, verdict.call != NULL ? ", such as " : "",
              verdict.call != NULL ? verdict.call : "");
    return error_hint(err, FORCE_HINT);
}

/* Leaves the thread's status file in `status`, for the caller's further checks. */
static bool check_shadow_stack(const struct target *target, pid_t tid, struct buffer *status,
                               struct error *err)
{
    if (!proc_read(status, "/proc/%d/task/%d/status", target->process.pid, tid)) {
        return error_errno(err, ERROR_UNREACHABLE, "cannot read the status of thread %d", tid);
    }
    if (frame_has_shadow_stack(tid, status->data)) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d has a shadow stack, which forbids the calls that an attach makes",
                  target->process.pid);
        return error_hint(err, "start the program with: hpcmd run -- PROGRAM");
    }
    return true;
}

bool policy_check_thread(struct target *target, pid_t tid, bool force,
                         struct attach_request *request, struct error *err)
{
    struct buffer status = {0};
    bool ok = check_shadow_stack(target, tid, &status, err) &&
              check_seccomp(target, tid, status.data, force, request, err);
    buffer_free(&status);
    return ok;
}

struct plan_verdict {
    const struct planned_call *calls;
    size_t count;
    bool is_harmful;
};

static void judge_plan(const struct sock_filter *filter, size_t length, void *context)
{
    struct plan_verdict *verdict = context;
    for (size_t i = 0; !verdict->is_harmful && i < verdict->count; i++) {
        verdict->is_harmful =
            seccomp_may_harm(filter, length, &verdict->calls[i].call, verdict->calls[i].must_run);
    }
}

static bool filters_allow_plan(const struct target *target, pid_t tid, const char *status,
                               bool force, struct plan_verdict verdict,
                               bool (*try_on_ourselves)(void))
{
    uint64_t mode = proc_number(status, "Seccomp");
    if (mode != SECCOMP_MODE_FILTER || force) {
        return mode != SECCOMP_MODE_STRICT;
    }
    if (read_filters(tid, judge_plan, &verdict)) {
        return !verdict.is_harmful;
    }
    return shares_our_filters(target, proc_number(status, "Seccomp_filters")) && try_on_ourselves();
}

bool policy_check_calls(struct target *target, pid_t tid, bool force,
                        const struct planned_call *calls, size_t count,
                        bool (*try_on_ourselves)(void), struct error *err)
{
    struct buffer status = {0};
    bool ok = check_shadow_stack(target, tid, &status, err);
    if (ok && !filters_allow_plan(target, tid, status.data, force,
                                  (struct plan_verdict){calls, count, false}, try_on_ourselves)) {
        seccomp_avoid_restart_call(tid);
        target->is_filtered = true;
        ok = error_set(err, ERROR_UNSUPPORTED,
                       "process %d has a seccomp filter that may forbid a snapshot's system calls",
                       target->process.pid);
    }
    buffer_free(&status);
    return ok;
}

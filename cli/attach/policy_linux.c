#include "cli/attach/policy.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "cli/attach/frame.h"
#include "common/os/seccomp.h"
#include "common/text.h"
#include "common/units.h"

#define FORCE_HINT "--force attaches all the same, and may kill the process"
#define SNAPSHOT_FORCE_HINT "--force takes one all the same, and may kill the process"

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

typedef void filter_judge(const struct sock_filter *filter, size_t length, void *verdict);

/* It takes CAP_SYS_ADMIN, and a reader that has no filter itself. */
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

static bool check_seccomp(const struct target *target, pid_t tid, const char *status, bool force,
                          int32_t *deadly_calls, struct error *err)
{
    pid_t pid = target->process.pid;
    uint64_t mode = proc_number(status, "Seccomp");
    struct seccomp_verdict verdict = {0};
    *deadly_calls = 0;
    if (mode == SECCOMP_MODE_DISABLED || mode == FIGURE_UNKNOWN) {
        return true;
    }
    if (mode == SECCOMP_MODE_STRICT) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d is in seccomp's strict mode, where loading the agent would kill it",
                  pid);
        return error_hint(err, "pmap -x shows its memory");
    }
    bool is_known = read_filters(tid, judge_for_agent, &verdict);
    if (!is_known && shares_our_filters(target, proc_number(status, "Seccomp_filters"))) {
        verdict.deadly = seccomp_probe();
        is_known = true;
    }
    unsigned needed = USE_AGENT | USE_LOADING |
                      (target->is_split || target->family == FAMILY_MUSL ? USE_OLD_CALLS : 0);
    if (is_known && (verdict.deadly & needed) == 0) {
        *deadly_calls = (int32_t)verdict.deadly;
        return true;
    }
    /* The agent will try the filter in a copy of the process before it starts its thread. */
    *deadly_calls = -1;
    if (force) {
        return true;
    }
    if (is_known) {
        error_set(
            err, ERROR_UNSUPPORTED,
            "process %d has a seccomp filter that can kill it on the agent's system calls%s%s", pid,
            verdict.call != NULL ? ", such as " : "", verdict.call != NULL ? verdict.call : "");
        return error_hint(err, FORCE_HINT);
    }
    error_set(err, ERROR_PERMISSION,
              "process %d has a seccomp filter that might kill it on the agent's system calls, and "
              "we may not read it",
              pid);
    return error_hint(err, "root outside a container can read it; " FORCE_HINT);
}

/* Reads the thread's status file, too. */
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

bool policy_check_thread(const struct target *target, pid_t tid, bool force, int32_t *deadly_calls,
                         struct error *err)
{
    struct buffer status = {0};
    bool ok = check_shadow_stack(target, tid, &status, err) &&
              check_seccomp(target, tid, status.data, force, deadly_calls, err);
    buffer_free(&status);
    return ok;
}

struct plan_verdict {
    const struct planned_call *calls;
    size_t count;
    const char *harmful; /* the name of a call, or NULL */
};

static void judge_plan(const struct sock_filter *filter, size_t length, void *context)
{
    struct plan_verdict *verdict = context;
    for (size_t i = 0; verdict->harmful == NULL && i < verdict->count; i++) {
        if (seccomp_may_harm(filter, length, &verdict->calls[i].call, verdict->calls[i].must_run)) {
            verdict->harmful = verdict->calls[i].call.name;
        }
    }
}

static bool check_plan(const struct target *target, pid_t tid, const char *status, bool force,
                       struct plan_verdict verdict, bool (*try_on_ourselves)(void),
                       struct error *err)
{
    pid_t pid = target->process.pid;
    uint64_t mode = proc_number(status, "Seccomp");
    if (mode == SECCOMP_MODE_STRICT) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d is in seccomp's strict mode, where a snapshot would kill it", pid);
        return error_hint(err, "maps and native_stats show the kernel's figures");
    }
    if (mode == SECCOMP_MODE_DISABLED || mode == FIGURE_UNKNOWN || force) {
        return true;
    }
    bool is_known = read_filters(tid, judge_plan, &verdict);
    if (!is_known && shares_our_filters(target, proc_number(status, "Seccomp_filters"))) {
        verdict.harmful = try_on_ourselves() ? NULL : "clone";
        is_known = true;
    }
    if (!is_known) {
        error_set(err, ERROR_PERMISSION,
                  "process %d has a seccomp filter that might kill it on a snapshot's system "
                  "calls, and we may not read it",
                  pid);
        return error_hint(err, "root outside a container can read it; " SNAPSHOT_FORCE_HINT);
    }
    if (verdict.harmful != NULL) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d has a seccomp filter that forbids a snapshot's system calls, such as "
                  "%s",
                  pid, verdict.harmful);
        return error_hint(err, SNAPSHOT_FORCE_HINT);
    }
    return true;
}

bool policy_check_calls(const struct target *target, pid_t tid, bool force,
                        const struct planned_call *calls, size_t count,
                        bool (*try_on_ourselves)(void), struct error *err)
{
    struct buffer status = {0};
    bool ok = check_shadow_stack(target, tid, &status, err) &&
              check_plan(target, tid, status.data, force, (struct plan_verdict){calls, count, NULL},
                         try_on_ourselves, err);
    buffer_free(&status);
    return ok;
}

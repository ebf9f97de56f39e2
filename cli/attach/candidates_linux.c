#include "cli/attach/candidates.h"

#include <stdio.h>
#include <string.h>

#include "common/os/proc.h"
#include "common/os/system.h"

/* Returns true if the thread is in our cgroup of each network controller (net_cls, net_prio). */
bool candidates_share_network(pid_t pid, pid_t tid)
{
    struct buffer ours = {0};
    struct buffer theirs = {0};
    bool same = proc_read(&ours, PROC_SELF "/cgroup") &&
                proc_read(&theirs, "/proc/%d/task/%d/cgroup", pid, tid);
    for (const char *line = buffer_text(&ours); same && *line != '\0';) {
        size_t length = strcspn(line, "\n");
        length += line[length] == '\n' ? 1 : 0;
        same = memmem(line, (size_t)(strchrnul(line, '/') - line), "net_", 4) == NULL ||
               memmem(buffer_text(&theirs), theirs.size, line, length) != NULL;
        line += length;
    }
    buffer_free(&ours);
    buffer_free(&theirs);
    return same;
}

static struct candidate *find(struct candidates *candidates, pid_t tid)
{
    uint64_t *place = id_map_slot(&candidates->places, (uint64_t)tid);
    if (place != NULL && *place == 0) {
        pid_t pid = candidates->pid;
        struct candidate added = {
            .watch = {.access = {pid, tid, true, candidates_share_network(pid, tid)},
                      .call = {.pid = pid, .tid = tid}}};
        *place = ARRAY_PUSH(&candidates->list, added) ? candidates->list.count : 0;
    }
    return place != NULL && *place != 0 ? &candidates->list.items[*place - 1] : NULL;
}

struct tracee_watch *candidates_look(struct candidates *candidates, pid_t tid)
{
    struct candidate *candidate = find(candidates, tid);
    if (candidate == NULL) {
        return NULL;
    }
    struct tracee_watch *watch = &candidate->watch;
    if (tracee_look(watch) != ACTIVITY_RUNNING) {
        return watch;
    }
    if (watch->start_ns == 0) {
        tracee_watch_begin(watch);
        candidate->judged_ns = watch->start_ns;
    } else if (clock_now_ns() >= candidate->judged_ns + TRACEE_WATCH_MS * NS_PER_MS) {
        tracee_watch_judge(watch);
        candidate->judged_ns = clock_now_ns();
    }
    return watch;
}

static bool describe(const struct tracee_watch *watch, char *out, size_t size)
{
    const char *name = tracee_call_name(watch->unsafe_call);
    switch (watch->habit) {
    case HABIT_UNSAFE_WAITS:
        if (name == NULL) {
            return snprintf(out, size, "waits in system call %ld", watch->unsafe_call) > 0;
        }
        return snprintf(out, size, "waits in %s()", name) > 0;
    case HABIT_BULK_WRITES:
        return snprintf(out, size, "makes large writes") > 0;
    case HABIT_IN_KERNEL:
        return snprintf(out, size, "is nearly always inside a system call") > 0;
    case HABIT_UNKNOWN:
        return watch->start_ns != 0 && !watch->was_in_safe_sleep &&
               snprintf(out, size, "may be inside a system call that could not be seen") > 0;
    default:
        return false;
    }
}

bool candidates_check_none_spared(const struct candidates *candidates, struct error *err)
{
    for (size_t i = 0; i < candidates->list.count; i++) {
        const struct tracee_watch *watch = &candidates->list.items[i].watch;
        char doing[64];
        if (describe(watch, doing, sizeof doing)) {
            error_set(err, ERROR_TIMEOUT,
                      "no thread of process %d reached a safe point in time: thread %d %s, and a "
                      "stop could change the call's result",
                      candidates->pid, watch->call.tid, doing);
            return error_hint(err, "try again, or start the program with: hpcmd run -- PROGRAM; "
                                   "with --force, a call may return early or with a short count");
        }
    }
    return true;
}

void candidates_free(struct candidates *candidates)
{
    ARRAY_FREE(&candidates->list);
    id_map_free(&candidates->places);
}

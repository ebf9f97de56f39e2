#include "cli/attach/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/attach/elf.h"
#include "cli/attach/inject.h"
#include "cli/attach/libc.h"
#include "cli/attach/library.h"
#include "cli/attach/policy.h"
#include "cli/attach/safepoint.h"
#include "cli/client/endpoint.h"
#include "common/os/seccomp.h"
#include "common/os/system.h"
#include "common/os/tracee.h"

enum {
    SAFE_POINT_MS = 5000,
    MAX_LOOKS = 10,
    LOOK_AGAIN_US = 5000,
    TURN_MS = 2000,
    TURN_POLL_US = 500
};

struct outcome {
    enum attach_result result;
    struct error err;
};

/* Two attaches at once would each borrow a thread. Any user can hold this lock, so we go ahead
 * without it after a while, and the stub copes with that. It is released when we exit. */
static void wait_for_turn(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t deadline_ns = clock_after_ms(TURN_MS);
    while (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           clock_now_ns() < deadline_ns) {
        usleep(TURN_POLL_US);
    }
}

static bool borrow_thread(struct target *target, const struct agent_file *agent, bool force,
                          uint64_t deadline_ns, struct error *err)
{
    static struct thread_state state;
    tracee_prepare_waiting();
    deadline_ns = deadline_ns != 0 ? deadline_ns : clock_after_ms(SAFE_POINT_MS);
    pid_t tid = safepoint_find(target, force, deadline_ns, &state, err);
    if (tid == 0) {
        return false;
    }
    struct attach_request request = {
        .size = sizeof request, .idle_ms = attach_idle_ms(), .judged_calls = seccomp_known_uses()};
    bool ok = target_write_through(target, tid, err) &&
              policy_check_thread(target, tid, force, &request, err) &&
              inject_agent(target, tid, &state, &agent->image, &request, err);
    tracee_detach(tid, 0);
    return ok;
}

static enum attach_result judge_refusal(const struct error *err)
{
    return err->code == ERROR_UNSUPPORTED ? ATTACH_IMPOSSIBLE : ATTACH_FAILED;
}

/* The target may load the agent by its path only if it sees the very file that we have read
 * there. */
static void offer_path(struct target *target, const char *path)
{
    char theirs[PATH_MAX + 80];
    struct stat first;
    struct stat second;
    struct statvfs mount;
    snprintf(theirs, sizeof theirs, "%s/root%s", target->folder, path);
    if (strlen(path) < sizeof target->agent_path && stat(path, &first) == 0 &&
        stat(theirs, &second) == 0 && first.st_dev == second.st_dev &&
        first.st_ino == second.st_ino && target_find_mount(target, path, &mount) &&
        (mount.f_flag & ST_NOEXEC) == 0) {
        memcpy(target->agent_path, path, strlen(path) + 1);
    }
}

static enum attach_result load_file(struct target *target, struct agent_file *agent, bool force,
                                    uint64_t deadline_ns, struct error *err)
{
    char path[PATH_MAX];
    if (!target_check_loadable(target, err) || !libc_open(target, err)) {
        return judge_refusal(err);
    }
    if (!library_find(target->family, path, err) || !elf_read_agent(path, agent, err) ||
        !policy_check_limits(target, agent->image.size, err)) {
        return ATTACH_FAILED;
    }
    if (!libc_read(target, agent->needed_version, err)) {
        return judge_refusal(err);
    }
    if (!force && !policy_check_room(target, agent->image.size, err)) {
        return ATTACH_IMPOSSIBLE;
    }
    if (!target->is_split) {
        elf_do_without_parts(agent);
    }
    offer_path(target, path);
    if (policy_check_judgeable(target, force, err) &&
        borrow_thread(target, agent, force, deadline_ns, err)) {
        return ATTACH_LOADED;
    }
    /* With --force, a snapshot from outside would be taken whatever the filter says. */
    return target->is_filtered || (target->is_unwilling && !force) ? ATTACH_IMPOSSIBLE
                                                                   : ATTACH_FAILED;
}

static enum attach_result load_agent(struct target *target, bool force, uint64_t deadline_ns,
                                     struct error *err)
{
    struct agent_file agent = {0};
    enum attach_result result = load_file(target, &agent, force, deadline_ns, err);
    buffer_free(&agent.image);
    return result;
}

/* True if the thread through which we looked at the process has ended, and another goes on. */
static bool follow_live_thread(struct process *process)
{
    struct process now;
    struct error ignored;
    bool has_moved = process_find(process->pid, &now, &ignored) &&
                     now.start_time == process->start_time && now.live_tid != process->live_tid;
    process->live_tid = has_moved ? now.live_tid : process->live_tid;
    return has_moved;
}

/* A process that was started a moment ago may still be on its way through wrappers and exec. */
static enum attach_result attach(const struct process *process, bool force, uint64_t deadline_ns,
                                 struct error *err)
{
    wait_for_turn(process->pid);
    if (endpoint_is_listening(process)) {
        return ATTACH_FOUND;
    }
    struct process seen = *process;
    for (int looks = 1;; looks++) {
        struct target target;
        enum attach_result result = target_open(&target, &seen, err)
                                        ? load_agent(&target, force, deadline_ns, err)
                                        : ATTACH_FAILED;
        bool looks_again = result != ATTACH_LOADED &&
                           (follow_live_thread(&seen) || target.is_starting) && looks < MAX_LOOKS;
        target_close(&target);
        if (!looks_again) {
            return result;
        }
        usleep(LOOK_AGAIN_US);
    }
}

enum attach_result attach_agent(const struct process *process, bool force, uint64_t deadline_ns,
                                struct error *err)
{
    struct outcome *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED) {
        error_no_memory(err);
        return ATTACH_FAILED;
    }
    outcome->result = ATTACH_FAILED;
    error_set(&outcome->err, ERROR_FAILED, "the attach was killed");
    /* In a session of its own, Ctrl-C and Ctrl-Z do not reach it, so the usual ways of ending
     * hpcmd let the attach finish. Its exit also lets go of a thread that never stopped. */
    pid_t child = fork();
    if (child == 0) {
        setsid();
        outcome->result = attach(process, force, deadline_ns, &outcome->err);
        _exit(0);
    }
    if (child < 0) {
        error_errno(&outcome->err, ERROR_FAILED, "cannot start the attach");
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    enum attach_result result = outcome->result;
    *err = outcome->err;
    munmap(outcome, sizeof *outcome);
    return result;
}

static const char *guess_allocator(const struct target *target)
{
    static const struct {
        const char *name;
        const char *library;
        const char *symbol;
    } known[] = {{"jemalloc", "libjemalloc", "mallctl"},
                 {"tcmalloc", "libtcmalloc", "tc_malloc"},
                 {"mimalloc", "libmimalloc", "mi_malloc"}};
    bool has_own = target_may_export(target, NULL, "malloc");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (has_own ? target_may_export(target, NULL, known[i].symbol)
                    : target_find_file(target, known[i].library) != NULL) {
            return known[i].name;
        }
    }
    if (has_own) {
        return "other";
    }
    return libc_family_of(target) == FAMILY_MUSL ? "musl" : "glibc";
}

enum attach_access attach_find_access(const struct process *process, const char **allocator)
{
    struct target target;
    struct error ignored;
    *allocator = NULL;
    if (!process_check_running(process, &ignored)) {
        return ACCESS_NONE;
    }
    enum attach_access access = ACCESS_KERNEL;
    if (target_open(&target, process, &ignored)) {
        bool is_loadable = target_check_loadable(&target, &ignored);
        if (is_loadable || ignored.code == ERROR_UNSUPPORTED) {
            access = is_loadable && policy_check_judgeable(&target, false, &ignored)
                         ? ACCESS_ATTACH
                         : ACCESS_OUTSIDE;
            /* A static program maps no library from which its allocator could be guessed. */
            *allocator =
                is_loadable || libc_find(&target) != NULL ? guess_allocator(&target) : NULL;
        }
    }
    target_close(&target);
    return access;
}

/* Three tasks take part. The calling thread locks the allocator, starts the helper, and waits for
 * it as for a child of vfork(). The helper is a process that shares the host's memory, since a
 * process cannot trace itself. It stops the threads, clones the child, and lets the threads go; if
 * its alarm kills it first, the kernel lets them go. The child is the snapshot. Its parent is the
 * calling thread, and it answers through a pipe.
 *
 * A snapshot is taken again if a running thread was missed by chance, or if it is torn because the
 * allocator added an arena that was not locked.
 */
#include "agent/snapshot/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/runtime/guest.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/raw_clone.h"
#include "agent/runtime/sandbox.h"
#include "agent/snapshot/child.h"
#include "agent/snapshot/faults.h"
#include "agent/snapshot/hugetlb.h"
#include "agent/snapshot/shared_memory.h"
#include "agent/snapshot/wiped.h"
#include "common/os/admission.h"
#include "common/os/limit.h"
#include "common/os/proc.h"
#include "common/os/restore.h"
#include "common/os/stop_world.h"
#include "common/os/system.h"
#include "common/os/tracee.h"

enum {
    STACK_BYTES = 512 * 1024,
    PIPE_BYTES = 1024 * 1024,
    ATTEMPTS = 5,
    WATCHDOG_S = 30
};

struct launch {
    snapshot_work *work;
    void *context;
    struct host_threads threads;
    struct maps smaps; /* the host's, from just before the pause */
    struct wiped wiped;
    struct shared_memory shared;
    unsigned copy_limit_s;
    bool may_trace;
    bool may_retry; /* if a running thread was missed by chance */
    bool has_missed;
    pid_t host;
    char *stacks; /* the helper's, and above it the child's */
    int pipe[2];
    uint64_t mapped_bytes;
    pid_t child; /* or a negated errno */
};

static uint64_t read_status(const char *key)
{
    struct buffer status = {0};
    uint64_t bytes =
        proc_read(&status, PROC_SELF "/status") ? proc_number(status.data, key) : FIGURE_UNKNOWN;
    buffer_free(&status);
    return bytes;
}

static void note_gaps(struct image *image, const struct launch *launch, uint64_t mapped_bytes)
{
    size_t unread = 0;
    bool all_held = true;
    for (size_t i = 0; i < launch->threads.list.count; i++) {
        const struct host_thread *thread = &launch->threads.list.items[i];
        unread +=
            !thread->is_agent && !thread->is_gone && thread->position != POSITION_EXACT ? 1 : 0;
        all_held = all_held &&
                   (thread->is_gone || thread->is_agent || thread->position != POSITION_UNKNOWN);
    }
    if (unread > 0) {
        image_note(image, STOP_WORLD_UNREAD_NOTE, unread, unread == 1 ? "" : "s");
    }
    if (all_held && launch->mapped_bytes != FIGURE_UNKNOWN && launch->mapped_bytes > mapped_bytes) {
        image_note(image,
                   "%s that the program marked MADV_DONTFORK is not in the snapshot; unless it is "
                   "read from the process, a block that only it holds appears leaked",
                   units_bytes(launch->mapped_bytes - mapped_bytes).text);
    }
}

static uint64_t count_unforked_bytes(const struct maps *smaps)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < smaps->list.count; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        bytes += mapping->is_unforked ? mapping->anonymous_bytes : 0;
    }
    return bytes;
}

static int child_main(void *context)
{
    const struct launch *launch = context;
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (getppid() != launch->host) {
        _exit(1);
    }
    guest_close_all_but(launch->pipe[1]);
    uint64_t mapped_bytes = read_status("VmSize");
    prctl(PR_SET_NAME, "hpcmd-snapshot", 0, 0, 0);
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        system_write_all(fd, "1000", 4);
        close(fd);
    }
    faults_survive();
    hugetlb_remember(&launch->smaps);
    channel_open(launch->pipe[1]);

    struct image image = {.missing_anonymous_bytes = count_unforked_bytes(&launch->smaps),
                          .program_headers = getauxval(AT_PHDR)};
    struct error err;
    note_gaps(&image, launch, mapped_bytes);
    if (!wiped_put_back(&launch->wiped, &image, &err) ||
        !shared_memory_expose(&launch->shared, &launch->smaps, &image, &err) ||
        !image_read(&image, &launch->threads, &err) ||
        !launch->work(&image, launch->context, &err)) {
        channel_send(FRAME_FAILURE, 0, &err, sizeof err);
    }
    _exit(0);
}

/* Runs on the calling thread's TLS and under its locks, while that thread waits. */
static int helper_main(void *context)
{
    struct launch *launch = context;
    /* Should the copy wait for a thread that we hold, the helper's death lets them all go. */
    sigset_t watchdog;
    sigemptyset(&watchdog);
    sigaddset(&watchdog, SIGALRM);
    tracee_reset_signal(SIGALRM);
    sigprocmask(SIG_UNBLOCK, &watchdog, NULL);
    alarm(WATCHDOG_S);

    stop_world_begin(&launch->threads, launch->may_trace);
    launch->has_missed = launch->may_retry && stop_world_has_missed(&launch->threads);
    if (launch->has_missed) {
        stop_world_end(&launch->threads);
        return 0;
    }
    alarm(launch->copy_limit_s);
    wiped_copy(&launch->wiped);
    launch->mapped_bytes = read_status("VmSize");
    /* Not fork(): no fork handler runs, and with no exit signal the host's wait() sees nothing. */
    launch->child = (pid_t)raw_clone(child_main, launch, launch->stacks + 2 * (size_t)STACK_BYTES,
                                     CLONE_PARENT | CLONE_UNTRACED, NULL);
    alarm(WATCHDOG_S);
    stop_world_end(&launch->threads);
    return 0;
}

static bool run_helper(struct launch *launch, struct error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!child_expect(err)) {
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        return false;
    }
    memory_lock();
    launch->child = -ETIMEDOUT;
    launch->has_missed = false;
    pid_t helper =
        (pid_t)raw_clone(helper_main, launch, launch->stacks + STACK_BYTES,
                         CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_VFORK | CLONE_UNTRACED, NULL);
    int cause = helper < 0 ? -helper : -launch->child;
    memory_unlock();
    /* It has exited, or been killed by its watchdog. */
    while (helper > 0 && waitpid(helper, NULL, __WALL) < 0 && errno == EINTR) {
    }
    child_adopt(launch->child);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    if (launch->has_missed) {
        return true;
    }
    if (launch->child < 0 && cause == ETIMEDOUT) {
        return admission_explain_slow_copy(launch->copy_limit_s, err);
    }
    if (launch->child < 0) {
        error_errno(err, ERROR_FAILED, "cannot take a snapshot");
        return error_hint(err, "it needs two more processes (ulimit -u, pids.max) and, under "
                               "strict overcommit, as much memory again");
    }
    return true;
}

/* An application's own thread cannot be traced while it waits for the helper. */
static void record_caller(struct launch *launch, const ucontext_t *context)
{
    pid_t tid = (pid_t)syscall(SYS_gettid);
    for (size_t i = 0; i < launch->threads.list.count; i++) {
        struct host_thread *thread = &launch->threads.list.items[i];
        if (thread->tid == tid) {
            cpu_from_context(&thread->registers, context);
            thread->position = POSITION_EXACT;
            thread->pointer = (uint64_t)pthread_self();
            thread->is_agent = tid == guest_tid(GUEST_SERVER);
        }
    }
}

static bool attempt(struct snapshot *snapshot, struct launch *launch,
                    const struct allocator *allocator, bool *torn, struct error *err)
{
    ucontext_t context = {0};
    getcontext(&context);
    launch->threads.list.count = 0;
    if (!threads_read(&launch->threads, err)) {
        return false;
    }
    record_caller(launch, &context);
    stop_world_watch(&launch->threads, launch->may_trace);
    if (pipe2(launch->pipe, O_CLOEXEC) != 0) {
        return error_errno(err, ERROR_FAILED, "cannot make a pipe for the snapshot");
    }
    fcntl(launch->pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
    fcntl(launch->pipe[0], F_SETFL, O_NONBLOCK);

    uint64_t start_ns = clock_now_ns();
    bool ok = allocator == NULL || allocator->freeze(err);
    if (ok) {
        ok = run_helper(launch, err);
        *torn = allocator != NULL && !allocator->thaw();
    }
    snapshot->pause_ms += clock_ms_since(start_ns);
    close(launch->pipe[1]);
    if (!ok || launch->has_missed) {
        close(launch->pipe[0]);
        return ok;
    }
    snapshot->pid = launch->child;
    snapshot->fd = launch->pipe[0];
    return true;
}

/* The helper would become the first process of a namespace that is meant for another. */
static bool children_share_pid_namespace(struct error *err)
{
    struct stat own;
    struct stat children;
    if (lstat(PROC_SELF "/ns/pid_for_children", &children) != 0 ||
        stat(PROC_SELF "/ns/pid", &own) != 0 ||
        (stat(PROC_SELF "/ns/pid_for_children", &children) == 0 && own.st_ino == children.st_ino)) {
        return true;
    }
    return error_set(
        err, ERROR_UNSUPPORTED,
        "this thread's children start in another pid namespace, so it cannot take a snapshot");
}

static bool is_locked_at(const struct maps *smaps, uint64_t address)
{
    const struct mapping *mapping = maps_find(smaps, address);
    return mapping != NULL && mapping->is_locked;
}

/* Only mlockall() locks libc's code, or a mapping that we have just made. */
static bool locks_all(const struct launch *launch)
{
    return is_locked_at(&launch->smaps, (uintptr_t)getppid) ||
           is_locked_at(&launch->smaps, (uintptr_t)launch->stacks);
}

/* All that walks the host's page tables and can be done before the pause. */
static bool prepare(struct launch *launch, bool force, struct error *err)
{
    launch->stacks = memory_alloc_stack(2 * (size_t)STACK_BYTES);
    if (launch->stacks == NULL) {
        return error_no_memory(err);
    }
    uint64_t start_ns = clock_now_ns();
    if (!maps_read(&launch->smaps, PROC_SELF, "smaps", err)) {
        return false;
    }
    launch->copy_limit_s = admission_copy_limit_s(PROC_SELF, clock_ms_since(start_ns));
    if (!force && (!admission_check_locked(&launch->smaps, locks_all(launch), err) ||
                   !admission_check_hugetlb("/proc/self", &launch->smaps, err))) {
        return false;
    }
    return shared_memory_gather(&launch->shared, &launch->smaps, err) &&
           wiped_prepare(&launch->wiped, &launch->smaps, err) && restore_plan(&launch->smaps, err);
}

bool snapshot_start(struct snapshot *snapshot, const struct allocator *allocator, bool force,
                    snapshot_work *work, void *context, struct error *err)
{
    *snapshot = (struct snapshot){0};
    if (sandbox_kills(USE_ALARMS)) {
        error_set(err, ERROR_UNSUPPORTED,
                  "a seccomp filter would kill the process on the timer that guards a snapshot");
        return error_hint(err, "add --outside");
    }
    if (!force &&
        !admission_check(PROC_SELF, limit_read().room_bytes, &snapshot->least_room_bytes, err)) {
        return false;
    }
    if (!children_share_pid_namespace(err)) {
        return false;
    }
    struct launch launch = {.work = work,
                            .context = context,
                            .may_trace = sandbox_allows(USE_PTRACE),
                            .host = getpid()};
    bool ok = prepare(&launch, force, err);
    bool torn = true;
    for (int i = 0; ok && (torn || launch.has_missed); i++) {
        launch.may_retry = i == 0;
        ok = attempt(snapshot, &launch, allocator, &torn, err);
        if (ok && torn && !launch.has_missed) {
            snapshot_end(snapshot, err);
            ok = i + 1 < ATTEMPTS ||
                 error_set(err, ERROR_BUSY,
                           "the process keeps adding arenas; try again in a moment");
        }
    }
    memory_free_stack(launch.stacks);
    wiped_free(&launch.wiped);
    shared_memory_free(&launch.shared);
    maps_free(&launch.smaps);
    threads_free(&launch.threads);
    return ok;
}

bool snapshot_check_room(const struct snapshot *snapshot, struct error *err)
{
    uint64_t room = snapshot->least_room_bytes > 0 ? limit_read().room_bytes : FIGURE_UNKNOWN;
    return admission_check_room(room, snapshot->least_room_bytes, err);
}

void snapshot_kill(const struct snapshot *snapshot)
{
    (void)snapshot;
    child_kill();
}

bool snapshot_end(struct snapshot *snapshot, struct error *err)
{
    close(snapshot->fd);
    snapshot->pid = 0;
    return child_end(err);
}

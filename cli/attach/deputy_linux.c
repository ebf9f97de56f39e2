#include "cli/attach/deputy.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/attach/inject.h"
#include "cli/attach/libc.h"
#include "cli/attach/padding.h"
#include "cli/attach/policy.h"
#include "cli/attach/safepoint.h"
#include "common/os/admission.h"
#include "common/os/system.h"

enum {
    /* These are the flags of pthread_create(), which some seccomp filters insist on. */
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                   CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
    /* The copy has no exit signal, and no table of its own that would hold descriptors open. */
    COPY_FLAGS = CLONE_FILES,
    SAFE_POINT_MS = 5000,
    CALL_MS = 10000,
    DEPARTURE_MS = 1000,
    DEPARTURE_POLL_US = 200,
};

#define WAIT_FLAGS ((unsigned)__WCLONE | __WNOTHREAD)

static const struct planned_call planned_calls[] = {
    {{"clone", SYS_clone, .known = 1, .arguments = {THREAD_FLAGS}}, false},
    {{"clone", SYS_clone, .known = 1, .arguments = {COPY_FLAGS}}, false},
    {{"prctl", SYS_prctl, .known = 1, .arguments = {PR_SET_NAME}}, false},
    {{"prctl", SYS_prctl, .known = 2, .arguments = {PR_SET_PDEATHSIG, SIGKILL}}, false},
    {{"restart_syscall", SYS_restart_syscall, .known = 0}, false},
    {{"wait4", SYS_wait4, .known = 4, .arguments = {-1, 0, WAIT_FLAGS, 0}}, true},
    {{"rt_sigreturn", SYS_rt_sigreturn, .known = 0}, true},
    {{"exit", SYS_exit, .known = 1}, true},
};

static uint64_t exit_frame(const struct deputy *deputy)
{
    return deputy->frames + frame_bare_bytes;
}

static uint64_t name_address(const struct deputy *deputy)
{
    return deputy->frames + 2 * frame_bare_bytes;
}

/* Searches only the code that is never unloaded. */
static uint64_t search(const struct target *target, const char *(*find)(const char *, size_t))
{
    const struct mapping *program =
        maps_find(&target->maps, target_read_auxiliary(target, AT_ENTRY));
    const struct mapping *places[] = {libc_find(target), program,
                                      target_find_file(target, "[vdso]")};
    uint64_t address = 0;
    for (size_t i = 0; address == 0 && i < COUNT_OF(places); i++) {
        if (places[i] != NULL && places[i]->executable) {
            address = target_search_code(target, places[i], find);
        }
    }
    return address;
}

bool deputy_prepare(struct deputy *deputy, struct error *err)
{
    struct target *target = deputy->target;
    uint64_t size = 2 * frame_bare_bytes + sizeof DEPUTY_NAME;
    if (size > system_page_size()) {
        error_set(err, ERROR_UNSUPPORTED,
                  "a snapshot cannot be taken from outside on this architecture");
        return error_hint(err, "maps and native_stats show the kernel's figures");
    }
    target->runs_no_function = true;
    target->signal_return = search(target, frame_find_signal_return);
    target->system_call = search(target, frame_find_system_call);
    deputy->frames = padding_find(target, size);
    if (target->signal_return == 0 || target->system_call == 0 || deputy->frames == 0) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d lacks the %s with which a snapshot can be taken safely from outside",
                  target->process.pid, deputy->frames == 0 ? "padding" : "instructions");
        return error_hint(err, "write a core file with gcore, and give that to hpcmd");
    }
    return true;
}

/* The frames are never erased, since the deputy of another hpcmd may be on its way to them. */
static bool write_frames(const struct deputy *deputy, struct error *err)
{
    const struct target *target = deputy->target;
    struct buffer bytes = {0};
    struct cpu_registers registers = {0};
    frame_set_system_call(&registers, target->system_call, exit_frame(deputy), SYS_wait4,
                          (const uint64_t[6]){UINT64_MAX, 0, WAIT_FLAGS});
    frame_append_bare(&registers, target->signal_return, &bytes);
    frame_set_system_call(&registers, target->system_call, exit_frame(deputy), SYS_exit,
                          (const uint64_t[6]){0});
    frame_append_bare(&registers, target->signal_return, &bytes);
    buffer_append(&bytes, DEPUTY_NAME, sizeof DEPUTY_NAME);
    bool ok = !bytes.failed && target_write(target, deputy->frames, bytes.data, bytes.size);
    buffer_free(&bytes);
    return ok || error_errno(err, ERROR_FAILED, "cannot write to process %d", target->process.pid);
}

static bool has_succeeded(long child, unsigned flags)
{
    int status = -1;
    return child > 0 &&
           cpu_raw_syscall(SYS_wait4, (const long[6]){child, (long)&status, flags}) == child &&
           status == 0;
}

/* We run in a thread, so the first clone is known to work. */
static bool try_on_ourselves(void)
{
    long child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
        prctl(PR_SET_NAME, DEPUTY_NAME, 0, 0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
        long copy = cpu_raw_syscall(SYS_clone, (const long[6]){COPY_FLAGS});
        long status = copy == 0 || has_succeeded(copy, WAIT_FLAGS) ? 0 : 1;
        cpu_raw_syscall(SYS_exit, (const long[6]){status});
        _exit(1);
    }
    return has_succeeded(child, 0);
}

static bool explain_clone(const struct deputy *deputy, long result, struct error *err)
{
    errno = (int)-result;
    error_errno(err, ERROR_FAILED, "cannot take a snapshot of process %d",
                deputy->target->process.pid);
    return error_hint(err, "it needs two more processes (ulimit -u, pids.max) in its own pid "
                           "namespace and, under strict overcommit, as much memory again");
}

static bool explain_loss(const struct deputy *deputy, struct error *err)
{
    error_set(err, ERROR_UNREACHABLE, "process %d ended or ran another program during the snapshot",
              deputy->target->process.pid);
    return error_hint(err, "try again");
}

static bool has_stopped(pid_t tid)
{
    enum stop_kind kind = tracee_wait(tid, clock_after_ms(CALL_MS)).kind;
    return kind != STOP_GONE && kind != STOP_TIMEOUT;
}

static bool call_prctl(const struct deputy *deputy, pid_t tid, uint64_t option, uint64_t value)
{
    struct injected_call call = {.number = SYS_prctl,
                                 .arguments = {option, value},
                                 .frame = deputy->frames,
                                 .deadline_ns = clock_after_ms(CALL_MS)};
    return inject_system_call(deputy->target, tid, &call) == STOP_SYSCALL;
}

bool deputy_start(struct deputy *deputy, bool force, struct error *err)
{
    static struct thread_state state;
    struct target *target = deputy->target;
    if (!policy_check_judgeable(target, force, err)) {
        return false;
    }
    pid_t tid = safepoint_find(target, force, clock_after_ms(SAFE_POINT_MS), &state, err);
    if (tid == 0) {
        return false;
    }
    struct injected_call call = {.number = SYS_clone,
                                 .arguments = {THREAD_FLAGS, deputy->frames},
                                 .deadline_ns = clock_after_ms(CALL_MS)};
    bool ok = target_write_through(target, tid, err) &&
              policy_check_calls(target, tid, force, planned_calls, COUNT_OF(planned_calls),
                                 try_on_ourselves, err) &&
              write_frames(deputy, err) && inject_in_borrowed(target, tid, &state, &call, err);
    tracee_detach(tid, 0);
    deputy->tid = call.started;
    deputy->is_traced = call.started != 0;
    if (!ok) {
        return false;
    }
    if (call.started == 0) {
        return explain_clone(deputy, call.result, err);
    }
    return (has_stopped(deputy->tid) &&
            call_prctl(deputy, deputy->tid, PR_SET_NAME, name_address(deputy))) ||
           explain_loss(deputy, err);
}

bool deputy_clone(struct deputy *deputy, unsigned limit_s, struct error *err)
{
    struct injected_call call = {.number = SYS_clone,
                                 .arguments = {COPY_FLAGS, exit_frame(deputy)},
                                 .frame = deputy->frames,
                                 .deadline_ns = clock_after_ms(limit_s * UINT64_C(1000))};
    enum stop_kind kind =
        deputy->tid != 0 ? inject_system_call(deputy->target, deputy->tid, &call) : STOP_GONE;
    deputy->copy = call.started;
    if (kind == STOP_TIMEOUT) {
        return admission_explain_slow_copy(limit_s, err);
    }
    if (kind != STOP_SYSCALL) {
        return explain_loss(deputy, err);
    }
    return call.started != 0 || explain_clone(deputy, call.result, err);
}

static void offer_to_oom_killer(pid_t pid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        system_write_all(fd, "1000", 4);
        close(fd);
    }
}

bool deputy_settle(struct deputy *deputy, struct error *err)
{
    offer_to_oom_killer(deputy->copy);
    if (!has_stopped(deputy->copy) ||
        ptrace(PTRACE_SETOPTIONS, deputy->copy, NULL,
               (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)) != 0 ||
        !call_prctl(deputy, deputy->copy, PR_SET_PDEATHSIG, SIGKILL)) {
        return explain_loss(deputy, err);
    }
    /* A traced thread would hold up the process's exit, its exec and a stop by job control. */
    deputy->is_traced = false;
    deputy_sweep(deputy);
    return true;
}

/* Our waits leave a stop to be seen again, so the deputy's and the copy's are taken off here. */
static void handle_event(struct deputy *deputy, pid_t tid)
{
    struct tracee_stop stop = tracee_wait(tid, 0);
    if (stop.kind == STOP_GONE) {
        deputy->copy = tid == deputy->copy ? 0 : deputy->copy;
        deputy->tid = tid == deputy->tid ? 0 : deputy->tid;
        return;
    }
    if (tid == deputy->copy || (tid == deputy->tid && deputy->is_traced)) {
        waitid(P_PID, (id_t)tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
        return;
    }
    struct cpu_registers registers;
    struct blocked_call unseen = {deputy->target->process.pid, tid, .number = -1};
    if (stop.kind == STOP_INTERRUPTED) {
        tracee_settle(tid, &unseen, false, &stop, &registers);
    }
    /* The SIGTRAP of a clone's event is no signal, and the kernel passes over it. */
    tracee_detach(tid, stop.signal);
}

void deputy_sweep(struct deputy *deputy)
{
    if (deputy->tid != 0 && !deputy->is_traced) {
        tracee_detach(deputy->tid, 0);
    }
    for (;;) {
        siginfo_t event = {0};
        if (waitid(P_ALL, 0, &event,
                   WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) != 0 ||
            event.si_pid == 0) {
            return;
        }
        handle_event(deputy, event.si_pid);
    }
}

static bool deputy_exists(const struct deputy *deputy)
{
    return deputy->tid != 0 &&
           proc_exists("/proc/%d/task/%d", deputy->target->process.pid, deputy->tid);
}

void deputy_end(struct deputy *deputy)
{
    /* While we trace the copy, nobody else can reap it, so the pid is still its own. Its rights may
     * keep us from sending a signal; it then leaves through its frame. */
    if (deputy->copy != 0 && kill(deputy->copy, SIGKILL) != 0) {
        tracee_detach(deputy->copy, 0);
        deputy->copy = 0;
    }
    deputy->is_traced = false;
    deputy_sweep(deputy);
    for (uint64_t end_ns = clock_after_ms(CALL_MS); deputy->copy != 0 && clock_now_ns() < end_ns;
         deputy_sweep(deputy)) {
        usleep(DEPARTURE_POLL_US);
    }
    for (uint64_t end_ns = clock_after_ms(DEPARTURE_MS);
         deputy_exists(deputy) && clock_now_ns() < end_ns; deputy_sweep(deputy)) {
        usleep(DEPARTURE_POLL_US);
    }
    deputy->tid = 0;
    deputy->copy = 0;
}

#include "agent/snapshot/child.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/runtime/patience.h"
#include "common/os/cpu.h"

enum {
    PATIENCE_MS = 5000
};

static _Atomic pid_t child; /* until it has been reaped */
static atomic_bool is_expected;
static _Atomic unsigned execs;
static atomic_bool was_ended_for_exec;

static bool fail_for_exec(struct error *err)
{
    error_set(err, ERROR_BUSY, "the process called exec, which ends a snapshot");
    return error_hint(err, "try again");
}

/* Kills the child and reaps it; false if it is still there. A host that waits with __WALL may have
 * reaped it already, and the pid may be another's by now, so wait4() comes before the kill. */
static bool reap(uint64_t patience_ms, int *status)
{
    struct patience patience = patience_of_ms(patience_ms);
    for (pid_t pid = child; pid != 0; pid = child) {
        if (cpu_raw_syscall(SYS_wait4, (const long[6]){pid, (long)status, __WALL | WNOHANG}) != 0) {
            atomic_compare_exchange_strong(&child, &pid, 0);
            break;
        }
        cpu_raw_syscall(SYS_kill, (const long[6]){pid, SIGKILL});
        if (!patience_nap(&patience)) {
            return false;
        }
    }
    return true;
}

void child_kill(void)
{
    int status = 0;
    reap(0, &status);
}

static bool fail_undying(struct error *err)
{
    error_set(err, ERROR_BUSY, "a snapshot has been killed, but has not ended yet");
    return error_hint(err, "try again; if it stays so, it waits for a file system that hangs");
}

bool child_expect(struct error *err)
{
    int status = 0;
    if (!reap(0, &status)) {
        return fail_undying(err);
    }
    was_ended_for_exec = false;
    /* In this order, and child_before_exec() in the other: one of us sees the other. */
    is_expected = true;
    if (execs > 0) {
        is_expected = false;
        return fail_for_exec(err);
    }
    return true;
}

void child_adopt(pid_t pid)
{
    child = pid > 0 ? pid : 0;
    is_expected = false;
}

bool child_end(struct error *err)
{
    int status = 0;
    if (!reap(PATIENCE_MS, &status)) {
        return fail_undying(err);
    }
    if (was_ended_for_exec) {
        return fail_for_exec(err);
    }
    if (WIFSIGNALED(status)) {
        error_set(err, ERROR_FAILED, "the snapshot was killed by signal %d", WTERMSIG(status));
        return error_hint(err, "the kernel kills it first when memory runs out; see dmesg");
    }
    return status == 0 ||
           error_set(err, ERROR_FAILED,
                     "the snapshot ended with status %d while it read the process's memory",
                     WEXITSTATUS(status));
}

void child_before_exec(void)
{
    execs++;
    struct patience patience = patience_of_ms(PATIENCE_MS);
    while (is_expected && patience_nap(&patience)) {
    }
    int status = 0;
    if (child != 0) {
        was_ended_for_exec = true;
        reap(PATIENCE_MS, &status);
    }
}

void child_after_exec(void)
{
    execs--;
}

void child_forget(void)
{
    child = 0;
    is_expected = false;
    execs = 0;
}

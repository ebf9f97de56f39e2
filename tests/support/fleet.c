#include "tests/support/fleet.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "protocol/wire.h"

void fleet_isolate(char **arguments)
{
    /* tests/win32/run has done so already, and Wine must see the pids that its programs see. */
    if (getpid() != 1 && getenv("HOST_PID_FOLDER") == NULL) {
        execlp("unshare", "unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
               arguments[0], NULL);
        perror("this test needs root and unshare");
        exit(1);
    }
}

void fleet_begin(void)
{
    eventually(hpcmd("-l").out[0] == '\0');
}

void fleet_stop(pid_t pid)
{
    ck_assert_int_eq(kill(pid, SIGSTOP), 0);
    ck_assert_int_eq(waitpid(pid, NULL, WUNTRACED), pid);
}

pid_t fleet_hold(pid_t pid)
{
    pid_t tid =
        atoi(shell("grep -lx " WIRE_THREAD_NAME " /proc/%d/task/*/comm | cut -d/ -f5", pid).out);
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, tid, NULL, NULL), 0);
    ck_assert_int_eq(ptrace(PTRACE_INTERRUPT, tid, NULL, NULL), 0);
    ck_assert_int_eq(waitpid(tid, NULL, __WALL), tid);
    return tid;
}

void fleet_let_go(pid_t tid)
{
    ck_assert_int_eq(ptrace(PTRACE_DETACH, tid, NULL, NULL), 0);
}

struct host fleet_start_old(const char *program)
{
    struct host host = host_start(PRELOAD "HPCMD_OPTIONS=socket=$PWD/new.sock %s", program);
    shell("echo 'socat - UNIX:new.sock | sed -u s/sample/unheard_of/' >relay");
    host_spawn("socat UNIX-LISTEN:old.sock,fork 'EXEC:sh relay' 2>/dev/null");
    eventually(hpcmd("./old.sock malloc_info").status == 0);
    return host;
}

/* A process that cannot take the agent is refused with a remedy, and stays as it was. */
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/attach/attach.h"
#include "tests/support/attaching.h"

START_TEST(a_stopped_process_stays_stopped)
{
    struct host host = host_start(HOSTS "idle");
    kill(host.pid, SIGSTOP);
    waitpid(host.pid, NULL, WUNTRACED);
    attaching_is_refused(HPCMD, host.pid, "", "is stopped", text("kill -CONT %d", host.pid));
    assert_contains(shell("cat /proc/%d/status", host.pid).out, "T (stopped)");
    kill(host.pid, SIGCONT);
    attaching_succeeds(HPCMD, host.pid);
    attaching_check_and_finish(&host);
}

START_TEST(a_traced_process_names_its_tracer)
{
    struct host host = host_start(HOSTS "idle");
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, host.pid, NULL, NULL), 0);
    attaching_is_refused(HPCMD, host.pid, "", text("traced by process %d", getpid()), "detach");
    attaching_check_and_finish(&host);
}

START_TEST(a_zombie_is_refused)
{
    struct host host = host_spawn("true");
    waitid(P_PID, host.pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    attaching_is_refused(HPCMD, host.pid, "", "is a zombie", "its parent");
}

START_TEST(a_static_program_is_refused_what_needs_an_agent)
{
    struct host host = host_start(HOSTS "idle_static");
    attaching_is_refused(HPCMD, host.pid, "", "statically linked", "link it dynamically");
    assert_contains(hpcmd("%d trim", host.pid).err, "diagnose, leaks");
    attaching_check_and_finish(&host);
}

START_TEST(a_process_without_proc_is_read_from_outside)
{
    struct host host =
        host_start("unshare -m sh -c 'umount -l /proc && exec \"$0\"' " HOSTS "idle");
    attaching_is_refused(HPCMD, host.pid, "", "has no /proc", "mount it there");
    struct outcome outcome = hpcmd("%d threads", host.pid);
    ck_assert_int_eq(outcome.status, 0);
    assert_contains(outcome.err, "reading it from outside");
    attaching_check_and_finish(&host);
}

START_TEST(a_kernel_thread_is_refused)
{
    struct process process = {.pid = 2, .state = 'S', .is_kernel_thread = true};
    struct error err;
    ck_assert(!process_check_running(&process, &err));
    assert_contains(err.message, "kernel thread");
    assert_contains(err.hint, "slabtop");
}

START_TEST(a_later_process_with_the_same_pid_is_left_alone)
{
    struct host host = host_start(HOSTS "idle");
    struct process earlier;
    struct error err;
    ck_assert(process_find(host.pid, &earlier, &err));
    earlier.start_time--;
    ck_assert_int_eq(attach_agent(&earlier, false, 0, &err), ATTACH_FAILED);
    assert_contains(err.message, "has ended");
    ck_assert_int_eq(attaching_agent_copies(host.pid), 0);
}

START_TEST(missing_rights_are_named)
{
    attaching_copy_programs("waiter");
    struct host roots = host_start("./waiter poll");
    attaching_is_refused(AS_NOBODY "./hpcmd", roots.pid, "", "belongs to user 0", "as root");
    attaching_check_and_finish(&roots);
    struct host guarded = host_start(AS_NOBODY "./waiter undumpable");
    attaching_is_refused(AS_NOBODY "./hpcmd", guarded.pid, "", "cannot attach", "as root");
    attaching_is_refused("setpriv --bounding-set=-sys_ptrace ./hpcmd", guarded.pid, "",
                         "not permitted", "CAP_SYS_PTRACE");
    attaching_succeeds(HPCMD, guarded.pid);
    attaching_check_and_finish(&guarded);
}

/* A filter denies ptrace as Yama would, and only hpcmd sees the folder that says it is on. */
START_TEST(a_denial_under_yama_names_the_setting)
{
    attaching_copy_programs("idle filtered");
    struct host host = host_start(AS_NOBODY "./idle");
    ck_assert_int_eq(
        shell("umask 022; mkdir -p kernel/yama && echo 1 >kernel/yama/ptrace_scope").status, 0);
    attaching_is_refused(text("unshare -m sh -c 'mount --bind kernel /proc/sys/kernel && exec "
                              "\"$@\"' - " AS_NOBODY "./filtered deny %d ./hpcmd",
                              SYS_ptrace),
                         host.pid, "", "kernel.yama.ptrace_scope is 1", "hpcmd run");
    attaching_check_and_finish(&host);
}

START_TEST(a_libc_older_than_the_agent_needs_is_refused)
{
    attaching_copy_programs("idle");
    ck_assert_int_eq(shell("sed -i 's/GLIBC_2\\.17/GLIBC_2.99/' libhpcmd.so").status, 0);
    struct host host = host_start("./idle");
    attaching_is_refused("./hpcmd", host.pid, "", "too old: this agent needs glibc 2.99",
                         "build hpcmd against");
    attaching_check_and_finish(&host);
}

START_TEST(a_libc_too_old_for_the_agent_is_read_from_outside)
{
    attaching_copy_programs("idle");
    ck_assert_int_eq(shell("sed -i 's/GLIBC_2\\.17/GLIBC_2.99/' libhpcmd.so").status, 0);
    struct host host = host_start("./idle");
    struct outcome outcome = shell("./hpcmd %d threads", host.pid);
    ck_assert_int_eq(outcome.status, 0);
    assert_contains(outcome.err, "2.99; reading it from outside");
    attaching_check_and_finish(&host);
}

START_TEST(an_agent_that_was_cut_short_is_not_loaded)
{
    attaching_copy_programs("idle");
    ck_assert_int_eq(truncate("libhpcmd.so", 50000), 0);
    struct host host = host_start("./idle");
    attaching_is_refused("./hpcmd", host.pid, "", "damaged", "install hpcmd again");
    attaching_check_and_finish(&host);
}

START_TEST(a_limit_on_file_size_does_not_kill_the_host)
{
    struct host host = host_start("prlimit --fsize=1000 " HOSTS "idle");
    attaching_is_refused(HPCMD, host.pid, "", "SIGXFSZ", "prlimit");
    attaching_check_and_finish(&host);
}

START_TEST(a_host_without_a_free_descriptor_gets_an_error)
{
    struct host host = host_start(HOSTS "idle");
    ck_assert_int_eq(shell("prlimit --pid %d --nofile=3:", host.pid).status, 0);
    attaching_is_refused(HPCMD, host.pid, "", "Too many open files", "prlimit");
    attaching_check_and_finish(&host);
}

START_TEST(a_thread_that_waits_for_a_lock_is_no_safe_point)
{
    struct host host = host_start(HOSTS "waiter lock");
    eventually(attaching_waits_in(host.pid) == SYS_futex);
    attaching_is_refused(HPCMD, host.pid, "--timeout 200ms", "safe point", "--timeout");
}

START_TEST(a_handler_is_a_safe_point_unless_it_interrupted_malloc)
{
    static const char *const places[] = {"malloc", "brk", "sigprocmask", "poll"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct host host = host_start(HOSTS "interrupted %s", places[i]);
        if (i < 2) {
            attaching_is_refused(HPCMD, host.pid, "--timeout 200ms", "safe point", "try again");
        } else {
            attaching_succeeds(HPCMD, host.pid);
        }
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

/* Each stop starts the timeout of epoll_wait() over. */
START_TEST(the_search_for_a_safe_point_does_not_starve_a_timer)
{
    struct host host = host_start(HOSTS "waiter coroutine");
    ck_assert_str_eq(host_read(&host), "tick");
    struct outcome outcome =
        shell("strace -f -o calls -e trace=ptrace " HPCMD " %d trim --timeout 500ms", host.pid);
    assert_contains(outcome.err, "safe point");
    /* It may also be met while it runs, a few times for each of its ten ticks. */
    ck_assert_int_lt(atoi(shell("grep -c PTRACE_INTERRUPT calls").out), 50);
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    return RUN_TESTS(
        a_stopped_process_stays_stopped, a_traced_process_names_its_tracer, a_zombie_is_refused,
        a_static_program_is_refused_what_needs_an_agent,
        a_process_without_proc_is_read_from_outside, a_kernel_thread_is_refused,
        a_handler_is_a_safe_point_unless_it_interrupted_malloc,
        a_later_process_with_the_same_pid_is_left_alone, missing_rights_are_named,
        a_denial_under_yama_names_the_setting, a_libc_older_than_the_agent_needs_is_refused,
        a_libc_too_old_for_the_agent_is_read_from_outside,
        an_agent_that_was_cut_short_is_not_loaded, a_limit_on_file_size_does_not_kill_the_host,
        a_host_without_a_free_descriptor_gets_an_error,
        a_thread_that_waits_for_a_lock_is_no_safe_point,
        the_search_for_a_safe_point_does_not_starve_a_timer);
}

/* A host changes its namespaces, credentials and filters as it would without the agent. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/guest.h"

#define PRIVILEGES HOSTS "privileges "

static void expect(const char *command, checkpoint_action *action, const char *expected)
{
    require_root();
    const char *output = same_with_agent(command, action);
    ck_assert_str_eq(output, expected);
}

static char *rights_of(pid_t pid, pid_t tid)
{
    return shell("grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp)' /proc/%d/task/%d/status", pid,
                 tid)
        .out;
}

static void compare_rights(pid_t pid)
{
    const char *ours = rights_of(pid, thread_named(pid, "hpcmd-agent"));
    const char *hosts = rights_of(pid, pid);
    assert_contains(ours, "CapPrm");
    ck_assert_str_eq(ours, hosts);
    use_agent(pid);
}

static void use_then_compare_rights(pid_t pid)
{
    ask(pid, "malloc_info --no-attach");
    compare_rights(pid);
}

static void find_no_agent(pid_t pid)
{
    ck_assert_int_eq(kernel_figure(pid, "status", "Threads"), 1);
    ck_assert_int_eq(hpcmd("%d malloc_info --no-attach", pid).status, 3);
}

/* The snapshot before the call matters: taking one changes the signal mask of our thread. */
START_TEST(unshare_of_the_user_namespace_works)
{
    expect(PRIVILEGES "unshare", compare_rights, "checkpoint\nunshare: ok\ncheckpoint\nstatus 0");
    expect("unshare -Ur " PRIVILEGES "wait", use_agent, "checkpoint\nstatus 0");
}
END_TEST

START_TEST(setns_works)
{
    expect(PRIVILEGES "setns", use_agent,
           "checkpoint\nsetns: ok\nfchdir: ok\nbad setns: EBADF\ncheckpoint\nstatus 0");
}
END_TEST

START_TEST(the_agent_returns_when_threads_can_start_again)
{
    expect(PRIVILEGES "visit_pids", use_agent, "unshare: ok\nsetns: ok\ncheckpoint\nstatus 0");
}
END_TEST

START_TEST(a_child_with_its_parents_pid_waits_for_no_thread)
{
    expect("unshare -pf " PRIVILEGES "nest_pids", NULL, "prctl: ok\nstatus 0");
}
END_TEST

START_TEST(a_host_that_can_queue_no_signal_does_not_hang)
{
    expect("prlimit --sigpending=0 " PRIVILEGES "no_new_privs", use_agent,
           "prctl: ok\ncheckpoint\nstatus 0");
}
END_TEST

START_TEST(setpriv_changes_the_user)
{
    /* Without the variable, since the new user may be unable to read the library. */
    require_root();
    const char *command = "setpriv --reuid 4321 --regid 4321 --clear-groups --reset-env id -u";
    expect(command, NULL, "4321\nstatus 0");
}
END_TEST

START_TEST(setgroups_works_after_keepcaps)
{
    expect(PRIVILEGES "keepcaps", compare_rights,
           "keepcaps: ok\nsetresuid: ok\ncapset: ok\nsetgroups: ok\nsetresgid: ok\ncheckpoint\n"
           "status 0");
}
END_TEST

START_TEST(our_thread_keeps_no_capability_that_the_host_gave_up)
{
    const char *expected = "bounding set: ok\ncapset: ok\ncheckpoint\nstatus 0";
    expect(PRIVILEGES "drop capset", compare_rights, expected);
    expect(PRIVILEGES "drop syscall", compare_rights, expected);
}
END_TEST

START_TEST(a_raw_capset_is_followed_before_the_next_client_is_served)
{
    expect(PRIVILEGES "drop raw", use_then_compare_rights, "capset: ok\ncheckpoint\nstatus 0");
}
END_TEST

#define FILTERED "filter: ok\ncheckpoint\nstatus 0"

START_TEST(the_agent_leaves_before_a_filter_that_would_kill)
{
    expect(PRIVILEGES "filter clone3 prctl", find_no_agent, FILTERED);
    expect(PRIVILEGES "filter clone3 tsync", find_no_agent, FILTERED);
    expect(PRIVILEGES "filter accept4 prctl", find_no_agent, FILTERED);
    expect(PRIVILEGES "filter accept4 tsync", find_no_agent, FILTERED);
    expect(PRIVILEGES "filter clone3 listener", find_no_agent, FILTERED);
    expect(PRIVILEGES "tight", NULL, "filter: ok\nstatus 0");
}
END_TEST

START_TEST(the_agent_stays_under_a_harmless_filter_and_is_bound_by_it)
{
    expect(PRIVILEGES "filter reboot prctl", compare_rights, FILTERED);
    expect(PRIVILEGES "filter reboot tsync", compare_rights, FILTERED);
    expect(PRIVILEGES "filter ptrace tsync", compare_rights, FILTERED);
}
END_TEST

START_TEST(an_inherited_filter_is_tried_first)
{
    expect(PRIVILEGES "inherit clone3", find_no_agent, FILTERED);
    expect(PRIVILEGES "inherit accept4", find_no_agent, FILTERED);
    expect(PRIVILEGES "inherit ptrace", use_agent, FILTERED);
    expect(PRIVILEGES "inherit reboot", use_agent, FILTERED);
}
END_TEST

static void compare_policies(pid_t pid)
{
    ck_assert_int_eq(sched_getscheduler(pid), SCHED_FIFO);
    ck_assert_int_eq(sched_getscheduler(thread_named(pid, "hpcmd-agent")), SCHED_OTHER);
}

START_TEST(our_thread_does_not_inherit_a_real_time_policy)
{
    expect("chrt -f 1 " PRIVILEGES "unshare", compare_policies,
           "checkpoint\nunshare: ok\ncheckpoint\nstatus 0");
}
END_TEST

START_TEST(a_set_uid_program_ignores_the_options)
{
    require_root();
    ck_assert_int_eq(shell("install -g 4321 -m 4750 " HOSTS "linked linked").status, 0);
    const char *options = "HPCMD_OPTIONS=log=log,socket=socket";
    struct host host =
        host_start("%s setpriv --reuid 4321 --regid 4321 --clear-groups ./linked", options);
    ck_assert_msg(strcmp(host_ask(&host, "user"), "0") == 0, "/tmp must not be mounted nosuid");
    ask(host.pid, "malloc_info --no-attach");
    ck_assert(access("log", F_OK) != 0 && access("socket", F_OK) != 0);

    host_start("%s ./linked", options);
    ck_assert(access("log", F_OK) == 0 && access("socket", F_OK) == 0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        unshare_of_the_user_namespace_works, setns_works,
        the_agent_returns_when_threads_can_start_again,
        a_child_with_its_parents_pid_waits_for_no_thread,
        a_host_that_can_queue_no_signal_does_not_hang, setpriv_changes_the_user,
        setgroups_works_after_keepcaps, our_thread_keeps_no_capability_that_the_host_gave_up,
        a_raw_capset_is_followed_before_the_next_client_is_served,
        the_agent_leaves_before_a_filter_that_would_kill,
        the_agent_stays_under_a_harmless_filter_and_is_bound_by_it,
        an_inherited_filter_is_tried_first, our_thread_does_not_inherit_a_real_time_policy,
        a_set_uid_program_ignores_the_options);
}

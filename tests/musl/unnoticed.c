/* A host on musl does not notice the agent, whether it is attached or preloaded. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/array.h"
#include "tests/support/attaching.h"
#include "tests/support/guest.h"

static void attach_repeatedly(pid_t pid, int times)
{
    for (int i = 0; i < times; i++) {
        ask(pid, "native_stats");
        ck_assert(json_get_flag(ask(pid, "detach"), "detached"));
    }
    /* Of any thread, since the main one may have ended. */
    ck_assert_str_eq(
        shell("cat /proc/%d/task/*/maps | sort -u | grep -c 'r-xp.*libhpcmd'", pid).out, "1\n");
}

static void check_host(const char *command, const char *answer)
{
    struct host host = host_start("%s", command);
    attach_repeatedly(host.pid, 3);
    ck_assert_str_eq(host_ask(&host, ""), answer);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_host_keeps_its_state_wherever_it_is_found)
{
    static const char *const modes[] = {"reading", "computing", "allocating 0", "allocating 4",
                                        "crowded 8"};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        check_host(text(HOSTS "watchful %s", modes[i]), "0");
    }
    check_host(PRELOAD HOSTS "watchful reading", "0");
}

START_TEST(no_wait_for_input_fails_or_loses_its_mask)
{
    static const char *const ways[] = {"epoll_wait", "epoll_pwait", "poll",
                                       "ppoll",      "select",      "without_main"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        check_host(text(HOSTS "waiter %s", ways[i]), "ok");
    }
}

START_TEST(a_host_that_loads_forks_and_starts_threads_meanwhile_goes_on)
{
    for (int i = 0; i < 5; i++) {
        check_host(HOSTS "restless", "ok");
    }
}

START_TEST(a_host_that_waits_for_a_condition_a_semaphore_or_a_thread_is_reached)
{
    static const char *const ways[] = {"condition", "semaphore", "join"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct host host = host_start(HOSTS "parked %s", ways[i]);
        attach_repeatedly(host.pid, 2);
        kill(host.pid, SIGTERM);
        ck_assert_int_eq(host_finish(&host), 128 + SIGTERM);
    }
}

START_TEST(a_thread_that_waits_for_a_lock_is_not_borrowed)
{
    struct host host = host_start(HOSTS "waiter lock");
    eventually(attaching_waits_in(host.pid) == SYS_futex);
    attaching_is_refused(HPCMD, host.pid, "--timeout 200ms", "safe point", "try again");
}

static void use(pid_t pid)
{
    ask(pid, "native_stats --no-attach");
    ask(pid, "threads --no-attach");
}

static void expect(const char *command, checkpoint_action *action, const char *part)
{
    const char *output = same_with_agent(command, action);
    assert_contains(output, part);
}

START_TEST(descriptors_signals_and_children_are_the_hosts_own)
{
    expect(HOSTS "manners close_all", use, "3 holds 4 bytes\n");
    expect(HOSTS "manners descriptors <&-", use, "open: 0\nopen: 3\n");
    expect(HOSTS "manners hang_up", use, "wait: ECHILD\nSIGCHLD: 0, fork handlers: 0\nstatus 0");
    expect(HOSTS "manners traps", use, "unshare: ok\ncheckpoint\nstatus 0");
}

/* The agent has left with the main thread, so this attaches. */
static void use_if_there(pid_t pid)
{
    ask(pid, "native_stats");
}

START_TEST(pthread_exit_from_main_ends_the_process_and_flushes)
{
    expect(HOSTS "manners end_main", use_if_there, "from the last thread\nstatus 0");
    expect(HOSTS "manners end_main_alone", use, "from main\ncheckpoint\nstatus 0");
}

static void compare_rights(pid_t pid)
{
    const char *command = "grep -E '^(Uid|Gid|Groups|Cap)' /proc/%d/task/%d/status";
    const char *ours = shell(command, pid, thread_named(pid, "hpcmd-agent")).out;
    assert_contains(ours, "CapPrm");
    ck_assert_str_eq(ours, shell(command, pid, pid).out);
    use(pid);
}

START_TEST(our_thread_follows_the_hosts_namespaces_and_credentials)
{
    require_root();
    expect(HOSTS "privileges unshare", compare_rights, "unshare: ok\ncheckpoint\nstatus 0");
    expect(HOSTS "privileges keepcaps", compare_rights, "setgroups: ok\nsetresgid: ok\n");
    struct host host = host_start(HOSTS "parked setuid");
    use_if_there(host.pid);
    ck_assert_str_eq(host_ask(&host, ""), "0");
    compare_rights(host.pid);
}

START_TEST(children_reaches_workers_and_daemons_without_ptrace)
{
    struct host host = host_spawn(PRELOAD "HPCMD_OPTIONS=children " HOSTS "manners workers");
    for (int i = 0; i < 2; i++) {
        use(atoi(host_read(&host)));
    }
    ck_assert_int_eq(host_finish(&host), 0);
}

/* The kernel kills the host on the first call that the list lacks; its log has the number. */
START_TEST(the_list_has_every_call_of_the_load_and_the_agent)
{
    require_root();
    struct host host = attaching_start_allowing_our_calls();
    ask(host.pid, "profile_start --interval 0");
    attaching_run_every_command(host.pid, false);
    ck_assert_str_eq(host_ask(&host, ""), "ok");
    host = host_start(HOSTS "filtered kill %d", SYS_open);
    attaching_is_refused(HPCMD, host.pid, "", "can kill", "--force");
}

int main(void)
{
    return RUN_TESTS(a_host_keeps_its_state_wherever_it_is_found,
                     no_wait_for_input_fails_or_loses_its_mask,
                     a_host_that_loads_forks_and_starts_threads_meanwhile_goes_on,
                     a_host_that_waits_for_a_condition_a_semaphore_or_a_thread_is_reached,
                     a_thread_that_waits_for_a_lock_is_not_borrowed,
                     descriptors_signals_and_children_are_the_hosts_own,
                     pthread_exit_from_main_ends_the_process_and_flushes,
                     our_thread_follows_the_hosts_namespaces_and_credentials,
                     children_reaches_workers_and_daemons_without_ptrace,
                     the_list_has_every_call_of_the_load_and_the_agent);
}

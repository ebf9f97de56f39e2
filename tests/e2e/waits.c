/* Neither the host nor a client waits for ever for a lock that is kept, or for a thread that cannot
 * leave. Each test fails by its timeout where a wait has no limit.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "protocol/wire.h"
#include "tests/support/allocators.h"
#include "tests/support/guest.h"

#define OBSTINATE HOSTS "obstinate"
#define LOCKED "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"locked\"}\n"
#define RAW_REPORT                                                                                 \
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"malloc_info\",\"params\":{\"raw\":true}}\n"

static void order(struct host *host, const char *line)
{
    ck_assert_str_eq(host_ask(host, line), "0");
}

static void assert_busy(pid_t pid, const char *command, const char *cause)
{
    struct outcome outcome = hpcmd("%d %s --json", pid, command);
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.out, "\"code\":\"busy\"");
    assert_contains(outcome.out, cause);
}

static int threads_with_capabilities(pid_t pid)
{
    return atoi(shell("cat /proc/%d/task/*/status | grep -c '^CapPrm:.*[1-9a-f]'", pid).out);
}

static void block_command(struct host *host)
{
    order(host, "lock");
    bare_send(bare_connect(host->pid), LOCKED);
    ck_assert_str_eq(host_read(host), "waiting");
}

START_TEST(a_command_that_needs_the_callers_lock_stays_behind_and_ends_with_its_rights)
{
    require_root();
    struct host host = host_start(OBSTINATE);
    block_command(&host);
    order(&host, "drop");
    ck_assert_int_eq(threads_with_capabilities(host.pid), 1);
    /* It has been waited for once, or these would outlast the test. */
    for (int i = 0; i < 200; i++) {
        order(&host, "wrapped");
    }
    ask(host.pid, "malloc_info");
    int next = bare_connect(host.pid);
    bare_send(next, LOCKED);
    ask(host.pid, "malloc_info");
    /* Had that one begun too, the answer would be "waiting". */
    order(&host, "unlock");
    assert_contains(bare_read(next), "\"result\"");
    eventually(threads_with_capabilities(host.pid) == 0);
    order(&host, "stop");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_thread_that_stays_behind_fails_a_stop_and_a_filter_that_would_kill_it)
{
    struct host host = host_start(OBSTINATE);
    block_command(&host);
    ck_assert_int_eq(host_number(&host, "filter"), ESRCH);
    ck_assert_int_eq(host_number(&host, "stop"), EBUSY);
    order(&host, "unlock");
    eventually(kernel_figure(host.pid, "status", "Threads") == 1);
    order(&host, "filter");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_registered_command_cannot_put_the_agent_under_a_filter_that_would_kill_it)
{
    struct host host = host_start(OBSTINATE);
    ask(host.pid, "filter");
    ck_assert_int_eq(atoi(host_read(&host)), ESRCH);
    ask(host.pid, "malloc_info");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(no_right_is_kept_or_raised_that_a_thread_which_stays_behind_would_lack)
{
    require_root();
    struct host host = host_start(OBSTINATE);
    order(&host, "lower");
    block_command(&host);
    ck_assert_int_eq(host_number(&host, "keep"), EAGAIN);
    ck_assert_int_eq(host_number(&host, "raise"), EAGAIN);
    order(&host, "lower");
    order(&host, "unlock");
    eventually(host_number(&host, "keep") == 0);
    order(&host, "raise");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_pthread_create_that_calls_dlsym_does_not_deadlock_with_dlclose)
{
    struct host host = host_start(OBSTINATE);
    order(&host, "churn");
    for (int i = 0; i < 500; i++) {
        order(&host, "wrapped");
    }
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(the_application_is_answered_busy_while_a_clients_command_is_stuck)
{
    struct host host = host_start(OBSTINATE);
    order(&host, "trap");
    bare_send(bare_connect(host.pid), RAW_REPORT);
    order(&host, "trapped");
    ck_assert_int_eq(host_number(&host, "execute"), EBUSY);
    order(&host, "free");
    eventually(host_number(&host, "execute") == 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_client_is_answered_busy_while_the_applications_command_is_stuck)
{
    struct host host = host_start("HPCMD_OPTIONS=timeline=100ms,trim_interval=100ms " OBSTINATE);
    order(&host, "trap");
    order(&host, "raw");
    order(&host, "trapped");
    assert_busy(host.pid, "maps --timeout 1m", "has not finished");
    order(&host, "wrapped");
    order(&host, "free");
    eventually(hpcmd("%d maps", host.pid).status == 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_server_that_is_held_up_serves_nobody_afterwards_and_the_next_call_starts_anew)
{
    struct host host = host_start(OBSTINATE);
    int client = bare_connect(host.pid);
    bare_send(client, HELLO);
    bare_read(client);
    pid_t server = thread_named(host.pid, WIRE_THREAD_NAME);
    eventually(shell("grep -q '^State:.S' /proc/%d/status", server).status == 0);
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, server, NULL, NULL), 0);
    ck_assert_int_eq(ptrace(PTRACE_INTERRUPT, server, NULL, NULL), 0);
    ck_assert_int_eq(waitpid(server, NULL, __WALL), server);
    bare_send(client, HELLO);
    for (int i = 0; i < 100; i++) {
        order(&host, "wrapped");
    }
    ck_assert_int_eq(ptrace(PTRACE_DETACH, server, NULL, NULL), 0);
    ck_assert_str_eq(bare_read(client), "");
    eventually(kernel_figure(host.pid, "status", "Threads") == 1);
    order(&host, "wrapped");
    use_agent(host.pid);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_signal_handler_that_interrupted_malloc_can_exec_during_a_snapshot)
{
    /* With its thread cache, free() would need no lock. */
    struct host host = host_start("GLIBC_TUNABLES=glibc.malloc.tcache_count=0 " OBSTINATE);
    bare_stall_dump(host.pid);
    ck_assert_str_eq(host_ask(&host, "exec"), "ready");
    ck_assert_int_eq(host_number(&host, "children"), ECHILD);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_wrapped_call_does_not_wait_for_ever_for_mallocs_lock)
{
    struct host host = host_start(OBSTINATE);
    order(&host, "jam");
    for (int i = 0; i < 3; i++) {
        order(&host, "wrapped");
    }
    order(&host, "release");
    order(&host, "wrapped");
    use_agent(host.pid);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_dlopen_that_hangs_holds_up_neither_the_profiler_nor_a_wrapped_call)
{
    struct host host = host_start(OBSTINATE);
    ask(host.pid, "profile_start");
    ck_assert_int_eq(mkfifo("library", 0600), 0);
    order(&host, "open ./library");
    /* The loader has opened it when this returns, and now waits to read. */
    int writer = open("library", O_WRONLY | O_CLOEXEC);
    assert_busy(host.pid, "profile_stop", "loader's lock");
    ask(host.pid, "profile_dump");
    order(&host, "wrapped");
    close(writer);
    order(&host, "release");
    order(&host, "wrapped");
    use_agent(host.pid);
    ask(host.pid, "profile_stop");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_profile_that_cannot_list_the_modules_fails_and_the_next_one_records)
{
    struct host host = host_start(OBSTINATE);
    order(&host, "list");
    assert_busy(host.pid, "profile_start", "loader's lock");
    order(&host, "release");
    ask(host.pid, "profile_start --interval 0");
    /* Its stream comes from malloc(). */
    order(&host, "jam");
    order(&host, "release");
    ck_assert_int_gt(figure(ask(host.pid, "profile_dump"), "live_bytes"), 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(glibcs_own_trim_and_report_are_given_up)
{
    struct host host = host_start(HOSTS "unknown_heap");
    assert_contains(hpcmd("%d trim", host.pid).out, "malloc_trim()");
    order(&host, "jam");
    assert_busy(host.pid, "malloc_info --raw", "has not come back");
    assert_busy(host.pid, "trim", "has not come back");
    order(&host, "release");
    eventually(hpcmd("%d trim", host.pid).status == 0);
    assert_contains(hpcmd("%d malloc_info --raw", host.pid).out, "</malloc>");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_host_whose_last_thread_ends_as_one_of_ours_starts_still_exits)
{
    build_plugin("one.so", "one_");
    struct host host = host_start(ROOM_FOR_TLS OBSTINATE);
    order(&host, "open ./one.so");
    order(&host, "release");
    assert_contains(shell("cat /proc/%d/maps", host.pid).out, "/one.so");
    order(&host, "end");
    hpcmd("%d malloc_info", host.pid);
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    return RUN_TESTS_AT_ONCE(
        a_command_that_needs_the_callers_lock_stays_behind_and_ends_with_its_rights,
        a_thread_that_stays_behind_fails_a_stop_and_a_filter_that_would_kill_it,
        a_registered_command_cannot_put_the_agent_under_a_filter_that_would_kill_it,
        no_right_is_kept_or_raised_that_a_thread_which_stays_behind_would_lack,
        a_pthread_create_that_calls_dlsym_does_not_deadlock_with_dlclose,
        the_application_is_answered_busy_while_a_clients_command_is_stuck,
        a_client_is_answered_busy_while_the_applications_command_is_stuck,
        a_server_that_is_held_up_serves_nobody_afterwards_and_the_next_call_starts_anew,
        a_signal_handler_that_interrupted_malloc_can_exec_during_a_snapshot,
        a_wrapped_call_does_not_wait_for_ever_for_mallocs_lock,
        a_dlopen_that_hangs_holds_up_neither_the_profiler_nor_a_wrapped_call,
        a_profile_that_cannot_list_the_modules_fails_and_the_next_one_records,
        glibcs_own_trim_and_report_are_given_up,
        a_host_whose_last_thread_ends_as_one_of_ours_starts_still_exits);
}

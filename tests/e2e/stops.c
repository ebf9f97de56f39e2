/* A snapshot or an attach stops only threads whose system calls will not show it. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/array.h"
#include "tests/support/attaching.h"
#include "tests/support/guest.h"

#define CALLING HOSTS "calling "
#define UNREAD "the registers of 1 thread"

static const struct {
    const char *mode;
    const char *reason;
} fragile[] = {
    {"low_mark", "waits in read()"},
    {"wait_all", "waits in recvfrom()"},
    {"raw_terminal", "waits in read()"},
    {"two_events", "waits in io_getevents()"},
    {"ring_submit", "waits in io_uring_enter()"},
    {"connect", "waits in connect()"},
    {"send", "a stop could change"},
    {"getrandom", "nearly always inside a system call"},
};
static const char *const sturdy[] = {"pipe",      "eventfd",   "socket", "line",
                                     "one_event", "ring_wait", "spin",   "serve"};

static void check_unharmed(struct host *host, const char *mode)
{
    kill(host->pid, SIGTERM);
    int status = host_finish(host);
    ck_assert_msg(status == 128 + SIGTERM, "%s ended with status %d", mode, status);
}

static const char *dump(pid_t pid)
{
    struct outcome outcome = hpcmd("%d heap_dump dump --overwrite --json", pid);
    ck_assert_msg(outcome.status == 0, "%s%s", outcome.out, outcome.err);
    return outcome.out;
}

START_TEST(a_snapshot_spares_a_call_that_a_stop_would_change_and_says_so)
{
    for (size_t i = 0; i < COUNT_OF(fragile); i++) {
        struct host host = host_start(PRELOAD CALLING "%s", fragile[i].mode);
        for (int round = 0; round < 5; round++) {
            const char *result = dump(host.pid);
            ck_assert_msg(strstr(result, UNREAD) != NULL, "%s: %s", fragile[i].mode, result);
        }
        check_unharmed(&host, fragile[i].mode);
    }
}

START_TEST(an_attach_spares_such_a_call_and_names_it)
{
    for (size_t i = 0; i < COUNT_OF(fragile); i++) {
        struct host host = host_start(CALLING "%s", fragile[i].mode);
        struct outcome outcome = hpcmd("%d trim --timeout 300ms", host.pid);
        ck_assert_msg(outcome.status == 3, "%s: %s", fragile[i].mode, outcome.err);
        assert_contains(outcome.err, fragile[i].reason);
        assert_contains(outcome.err, "hpcmd run");
        assert_contains(outcome.err, "--force");
        check_unharmed(&host, fragile[i].mode);
    }
}

START_TEST(force_stops_a_fragile_call_only_if_there_is_no_other_thread)
{
    struct host host = host_start(CALLING "low_mark 1");
    ask(host.pid, "trim --force");
    check_unharmed(&host, "low_mark");

    host = host_start(CALLING "low_mark");
    hpcmd("%d trim --force --timeout 400ms", host.pid);
    ck_assert_int_eq(host_finish(&host), 91);

    host = host_start(CALLING "connect");
    assert_contains(hpcmd("%d trim --force", host.pid).err, "attached to process");
}

START_TEST(waits_that_restart_and_busy_threads_are_borrowed_and_read)
{
    for (size_t i = 0; i < COUNT_OF(sturdy); i++) {
        struct host host = host_start(CALLING "%s", sturdy[i]);
        attaching_succeeds(HPCMD, host.pid);
        for (int round = 0; round < 3; round++) {
            const char *result = dump(host.pid);
            ck_assert_msg(strstr(result, UNREAD) == NULL, "%s: %s", sturdy[i], result);
        }
        check_unharmed(&host, sturdy[i]);
    }
}

START_TEST(threads_that_fault_or_wait_for_the_memory_map_are_read)
{
    struct host host = host_start(PRELOAD CALLING "crowd");
    for (int round = 0; round < 10; round++) {
        const char *result = dump(host.pid);
        ck_assert_msg(strstr(result, "the registers of") == NULL, "%s", result);
    }
    check_unharmed(&host, "crowd");
}

START_TEST(a_thread_in_uninterruptible_sleep_is_never_traced)
{
    struct host host = host_start(PRELOAD CALLING "stuck 20");
    eventually(shell("grep -q '^State:.D' /proc/%d/status", host.pid).status == 0);
    struct host cli = host_spawn(HPCMD " %d heap_dump dump --json >result", host.pid);
    while (!has_ended(cli.pid)) {
        ck_assert_int_eq(kernel_figure(host.pid, "status", "TracerPid"), 0);
        usleep(1000);
    }
    ck_assert_int_eq(host_finish(&cli), 0);
    const char *result = shell("cat result").out;
    assert_contains(result, UNREAD);
    check_unharmed(&host, "stuck");
}

/* Only a kernel with the stricter rule would refuse another file, so the trace is checked too. */
START_TEST(an_attach_writes_through_the_file_of_the_thread_that_it_traces)
{
    struct host host = host_start(CALLING "wait_all 1");
    long borrowed =
        strtol(shell("ls /proc/%d/task | grep -vx %d", host.pid, host.pid).out, NULL, 10);
    struct outcome outcome =
        shell("strace -fy -s0 -e trace=pwrite64 -o trace " HPCMD " %d trim", host.pid);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    ck_assert_str_eq(shell("grep -o '/proc/[0-9a-z/]*' trace | sort -u").out,
                     text("/proc/%d/task/%ld/mem\n", host.pid, borrowed));
    check_unharmed(&host, "wait_all");
}

static const char *killing_new_calls(void)
{
    return text(HOSTS "filtered kill %d,%d,%d ", SYS_pidfd_open, SYS_pidfd_getfd, SYS_move_pages);
}

static void check_does_without_new_calls(struct host *host)
{
    eventually(attaching_waits_in(host->pid) == SYS_read);
    const char *result = dump(host->pid);
    assert_contains(result, UNREAD);
    ask(host->pid, "trim --dry-run");
    check_unharmed(host, "socket");
}

START_TEST(a_filter_that_kills_on_an_optional_call_is_respected_however_the_agent_starts)
{
    require_root();
    struct host host = host_start("%s" CALLING "socket", killing_new_calls());
    check_does_without_new_calls(&host);
    host = host_start("%s env " PRELOAD CALLING "socket", killing_new_calls());
    check_does_without_new_calls(&host);
}

static struct host wake_as_of_old(const char *launcher)
{
    struct host host = host_start("%s env " PRELOAD CALLING "old_wake", launcher);
    ask(host.pid, "detach");
    ck_assert_str_eq(host_ask(&host, ""), "ready");
    return host;
}

START_TEST(calls_that_an_older_cli_has_not_judged_are_made_only_without_a_filter)
{
    struct host host = wake_as_of_old(killing_new_calls());
    check_does_without_new_calls(&host);
    host = wake_as_of_old("");
    eventually(attaching_waits_in(host.pid) == SYS_read);
    ck_assert_ptr_null(strstr(dump(host.pid), UNREAD));
}

int main(void)
{
    return RUN_TESTS(a_snapshot_spares_a_call_that_a_stop_would_change_and_says_so,
                     an_attach_spares_such_a_call_and_names_it,
                     force_stops_a_fragile_call_only_if_there_is_no_other_thread,
                     waits_that_restart_and_busy_threads_are_borrowed_and_read,
                     threads_that_fault_or_wait_for_the_memory_map_are_read,
                     a_thread_in_uninterruptible_sleep_is_never_traced,
                     an_attach_writes_through_the_file_of_the_thread_that_it_traces,
                     a_filter_that_kills_on_an_optional_call_is_respected_however_the_agent_starts,
                     calls_that_an_older_cli_has_not_judged_are_made_only_without_a_filter);
}

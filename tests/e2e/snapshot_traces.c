/* A snapshot leaves the host's pages as it found them, or says what it could not put back. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/jobs.h"

#define HOST PRELOAD HOSTS "special_pages"

static int64_t huge_bytes(const struct host *host)
{
    return kernel_figure(host->pid, "smaps_rollup", "AnonHugePages");
}

static struct host start_huge_host(const char *launcher)
{
    struct host host = host_start("%s " HOST, launcher);
    host_ask(&host, "fill 16");
    host_ask(&host, "huge 68");
    host_ask(&host, "touch 4");
    ck_assert_msg(huge_bytes(&host) >= (int64_t)(64 * MIB),
                  "this test needs transparent huge pages");
    return host;
}

/* Returns the client, which cannot finish until its output is read. */
static struct host start_dump(const struct host *host)
{
    ck_assert_int_eq(shell("rm -f dump && mkfifo dump").status, 0);
    struct host client = host_spawn(
        "sh -c 'exec " HPCMD " %d heap_dump dump --contents --json 3<>dump 2>errors'", host->pid);
    eventually(shell("grep -q . /proc/%d/task/*/children", host->pid).status == 0);
    /* The agent answers this once the pause is over. */
    ask(host->pid, "malloc_info");
    return client;
}

static json_t *finish_dump(struct host *client)
{
    host_spawn("sh -c 'exec cat dump >/dev/null'");
    json_t *result = parse(host_read(client));
    ck_assert_int_eq(host_finish(client), 0);
    return result;
}

static void split_huge_pages(struct host *host)
{
    int64_t before = huge_bytes(host);
    host_ask(host, "touch 2048");
    ck_assert_int_le(huge_bytes(host), before - (int64_t)(64 * MIB));
}

static const char *read_khugepaged_count(void)
{
    return shell("cat /sys/kernel/mm/transparent_hugepage/khugepaged/pages_collapsed").out;
}

/* False if khugepaged has been at work meanwhile, since it fills ranges that are half resident. */
static bool try_huge_pages(const char *launcher)
{
    struct host host = start_huge_host(launcher);
    const char *count = read_khugepaged_count();
    host_ask(&host, "punch 0");
    host_ask(&host, "punch 66");
    int64_t before = huge_bytes(&host);
    int64_t rss = kernel_figure(host.pid, "smaps_rollup", "Anonymous");
    struct host client = start_dump(&host);
    split_huge_pages(&host);
    const json_t *result = finish_dump(&client);
    int64_t after = huge_bytes(&host);
    int64_t growth = kernel_figure(host.pid, "smaps_rollup", "Anonymous") - rss;
    bool is_undisturbed = strcmp(count, read_khugepaged_count()) == 0;
    if (is_undisturbed) {
        ck_assert_int_eq(after, before);
        ck_assert_int_lt(growth, 700 * KIB);
        ck_assert_int_ge(figure(result, "huge_pages_split_bytes"), 64 * MIB);
        ck_assert_int_eq(figure(result, "huge_pages_lost_bytes"), 0);
    }
    ck_assert_int_eq(host_finish(&host), 0);
    return is_undisturbed;
}

static void check_huge_pages_come_back(const char *launcher)
{
    for (int attempt = 1; !try_huge_pages(launcher); attempt++) {
        ck_assert_msg(attempt < 8, "khugepaged never rests");
    }
}

START_TEST(split_huge_pages_are_back_when_the_command_ends_and_rss_has_not_grown)
{
    check_huge_pages_come_back("");
    /* As in a container, where the agent asks the pagemap which pages are resident. */
    check_huge_pages_come_back(text(HOSTS "filtered deny %d env", SYS_move_pages));
}
END_TEST

START_TEST(huge_pages_come_back_after_the_client_has_left)
{
    struct host host = start_huge_host("");
    int64_t before = huge_bytes(&host);
    struct host client = start_dump(&host);
    split_huge_pages(&host);
    kill(client.pid, SIGKILL);
    /* khugepaged would take much longer than this waits. */
    eventually(huge_bytes(&host) >= before);
}
END_TEST

START_TEST(huge_pages_that_cannot_come_back_are_reported)
{
    struct host host = start_huge_host("");
    int64_t before = huge_bytes(&host);
    struct host client = start_dump(&host);
    split_huge_pages(&host);
    host_ask(&host, "forbid_huge 20");
    const json_t *result = finish_dump(&client);
    ck_assert_int_eq(figure(result, "huge_pages_lost_bytes"), 20 * MIB);
    ck_assert_int_eq(huge_bytes(&host), before - (int64_t)(20 * MIB));
    assert_contains(notes_of(result), "20.0 MiB of the process's transparent huge pages");
}
END_TEST

static void assert_refused(const struct host *host)
{
    struct outcome outcome = hpcmd("%d leaks --json", host->pid);
    ck_assert_int_ne(outcome.status, 0);
    assert_contains(outcome.out, "\"code\":\"unsupported\"");
    assert_contains(outcome.out, "has locked its memory");
    assert_contains(outcome.out, "--force");
}

START_TEST(a_wrapper_of_sigaction_sees_nothing_of_a_snapshot)
{
    struct host host = host_start(HOSTS "obstinate");
    int64_t calls = host_number(&host, "actions");
    ck_assert_int_gt(calls, 0);
    ask(host.pid, "leaks");
    ck_assert_int_eq(host_number(&host, "actions"), calls);
}
END_TEST

START_TEST(a_locked_process_needs_force_and_one_with_a_few_locked_pages_does_not)
{
    struct host host = host_start(HOST);
    host_ask(&host, "private 4");
    host_ask(&host, "lock 64");
    ck_assert_int_eq(figure(ask(host.pid, "leaks"), "locked_bytes"), 64 * KIB);
    host_ask(&host, "lock 2048");
    assert_refused(&host);
    const int flags[] = {MCL_CURRENT, MCL_FUTURE, MCL_CURRENT | MCL_ONFAULT};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        host = host_start(HOST);
        host_number(&host, "lock_all %d", flags[i]);
        assert_refused(&host);
    }
}
END_TEST

START_TEST(a_locked_process_takes_no_page_fault_after_a_forced_snapshot)
{
    /* A filter stands in for a kernel that lacks MADV_POPULATE_WRITE. */
    const char *launchers[] = {"", text(HOSTS "filtered deny %d env ", SYS_madvise)};
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        struct host host = host_start("%s" HOST, launchers[i]);
        host_ask(&host, "private 16");
        host_number(&host, "lock_all %d", MCL_CURRENT | MCL_FUTURE);
        const json_t *result = ask(host.pid, "leaks --force");
        ck_assert_int_eq(host_number(&host, "touch 4"), 0);
        ck_assert_int_ge(figure(result, "locked_bytes"), 16 * MIB);
        ck_assert_int_lt(figure(result, "locked_unrestored_bytes"), MIB);
        ck_assert_int_lt(figure(ask(host.pid, "holders --force"), "locked_unrestored_bytes"), MIB);
        ck_assert_int_lt(figure(ask(host.pid, "diagnose --force"), "locked_unrestored_bytes"), MIB);
    }
}
END_TEST

START_TEST(pages_that_are_locked_on_fault_are_not_all_brought_in)
{
    struct host host = host_start(HOST);
    host_number(&host, "lock_all %d", MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
    host_ask(&host, "private 64");
    host_ask(&host, "touch 128");
    int64_t rss = kernel_figure(host.pid, "smaps_rollup", "Anonymous");
    ask(host.pid, "leaks --force");
    ck_assert_int_eq(host_number(&host, "touch 128"), 0);
    assert_near(kernel_figure(host.pid, "smaps_rollup", "Anonymous"), rss, 2 * MIB);
}
END_TEST

START_TEST(evidence_of_a_locked_process_says_why_it_has_no_heap)
{
    struct host host = host_start("HPCMD_OPTIONS=dump_dir=sets " HOST);
    host_ask(&host, "private 16");
    host_ask(&host, "lock 16384");
    ask(host.pid, "set dump_at=10M");
    eventually(jobs_counter(host.pid, "evidence_written") == 1);
    assert_contains(notes_of(parse(shell("cat sets/*/summary.json").out)),
                    "heap.capture was left out: the process has locked its memory");
    ck_assert_int_ne(shell("ls sets/*/heap.capture").status, 0);
}
END_TEST

START_TEST(a_copy_that_waits_is_given_up_and_the_threads_go_on)
{
    struct host host = host_start(HOST);
    host_ask(&host, "block_forks 1");
    struct outcome outcome = hpcmd("%d leaks --json --timeout 20s", host.pid);
    assert_contains(outcome.out, "\"code\":\"busy\"");
    assert_contains(outcome.out, "the kernel had not copied the process");
    ck_assert_str_eq(shell("cat /proc/%d/task/*/children", host.pid).out, "");
    ck_assert_int_eq(host_number(&host, "block_forks 0"), 0);
    ask(host.pid, "leaks");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(split_huge_pages_are_back_when_the_command_ends_and_rss_has_not_grown,
                     huge_pages_come_back_after_the_client_has_left,
                     huge_pages_that_cannot_come_back_are_reported,
                     a_wrapper_of_sigaction_sees_nothing_of_a_snapshot,
                     a_locked_process_needs_force_and_one_with_a_few_locked_pages_does_not,
                     a_locked_process_takes_no_page_fault_after_a_forced_snapshot,
                     pages_that_are_locked_on_fault_are_not_all_brought_in,
                     evidence_of_a_locked_process_says_why_it_has_no_heap,
                     a_copy_that_waits_is_given_up_and_the_threads_go_on);
}

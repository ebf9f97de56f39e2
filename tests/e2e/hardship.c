/* Short of memory or descriptors, or on a damaged heap, the agent answers and the host lives. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/guest.h"

static const char *const commands[] = {"malloc_info", "trim", "heap_dump out.hprof --overwrite"};

static void set_limit(pid_t pid, int resource, rlim_t value)
{
    struct rlimit limit;
    ck_assert_int_eq(prlimit(pid, resource, NULL, &limit), 0);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    ck_assert_int_eq(prlimit(pid, resource, &limit, NULL), 0);
}

/* With one client connected, since libuv opens a spare descriptor for its first. */
static int count_descriptors(pid_t pid)
{
    int fd = bare_connect(pid);
    bare_send(fd, HELLO);
    bare_read(fd);
    pid_t tid = thread_named(pid, "hpcmd-agent");
    int count = (int)strtol(shell("ls /proc/%d/task/%d/fd | wc -l", pid, tid).out, NULL, 10);
    close(fd);
    return count;
}

/* Returns how many commands failed; each of those must name `cause`. */
static int try_commands(pid_t pid, const char *cause)
{
    int failures = 0;
    for (size_t i = 0; i < 3; i++) {
        struct outcome outcome = hpcmd("%d %s --no-attach --json --timeout 20s", pid, commands[i]);
        if (outcome.status != 0) {
            assert_contains(outcome.out, cause);
            failures++;
        }
    }
    return failures;
}

static void expect_recovery(struct host *host, int descriptors)
{
    use_agent(host->pid);
    eventually(count_descriptors(host->pid) == descriptors);
    ck_assert_int_eq(snapshot_of(host->pid), 0);
    ck_assert_int_eq(host_finish(host), 0);
}

START_TEST(out_of_memory_at_any_point_is_an_error_and_passes)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    int descriptors = count_descriptors(host.pid);
    int64_t mapped = kernel_figure(host.pid, "status", "VmSize");
    int failures = 0;
    for (int64_t room = 0; room < 4 * (int64_t)MIB; room += 16 * (int64_t)KIB + room / 16) {
        set_limit(host.pid, RLIMIT_AS, mapped + room);
        failures += try_commands(host.pid, "no_memory");
    }
    ck_assert_int_ge(failures, 10);
    set_limit(host.pid, RLIMIT_AS, RLIM_INFINITY);
    expect_recovery(&host, descriptors);
}
END_TEST

START_TEST(out_of_descriptors_at_any_point_is_an_error_and_passes)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    int descriptors = count_descriptors(host.pid);
    int failures = 0;
    for (int limit = 3; limit < descriptors + 8; limit++) {
        set_limit(host.pid, RLIMIT_NOFILE, limit);
        failures += try_commands(host.pid, "prlimit --nofile");
    }
    ck_assert_int_ge(failures, 10);
    /* Too few even to refuse with: the client waits. */
    set_limit(host.pid, RLIMIT_NOFILE, 0);
    ck_assert_int_ne(hpcmd("%d malloc_info --no-attach --timeout 300ms", host.pid).status, 0);
    set_limit(host.pid, RLIMIT_NOFILE, 1024);
    expect_recovery(&host, descriptors);
}
END_TEST

START_TEST(a_failed_restart_leaves_no_thread_and_the_next_one_works)
{
    struct host host = host_start(HOSTS "linked");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 3);
    set_limit(host.pid, RLIMIT_NOFILE, 4);
    ck_assert_str_eq(host_ask(&host, "unshare"), "0");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 1);
    set_limit(host.pid, RLIMIT_NOFILE, 1024);
    ck_assert_str_eq(host_ask(&host, "unshare"), "0");
    ask(host.pid, "nothing --no-attach");

    /* detach leaves the application's runner, which a start that fails must take along. */
    ask(host.pid, "detach");
    eventually(thread_named(host.pid, "hpcmd-agent") == 0);
    set_limit(host.pid, RLIMIT_NOFILE, 4);
    ck_assert_str_eq(host_ask(&host, "children"), "-1");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 1);
}
END_TEST

START_TEST(restarts_in_the_middle_of_commands_leave_nothing_behind)
{
    static const char *const requests[] = {
        (HELLO HELLO HELLO), LONG_DUMP, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"nothing\"}\n",
        "{\"jsonrpc\":\"2.0\",\"method\":\"heap_dump\"}\n", "{\"jsonrpc\":"};
    struct host host = host_start(HOSTS "linked");
    int descriptors = count_descriptors(host.pid);
    int64_t mapped = kernel_figure(host.pid, "status", "VmSize");
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        int fds[3];
        for (size_t i = 0; i < 3; i++) {
            fds[i] = bare_connect(host.pid);
            bare_send(fds[i], requests[rand_r(&seed) % 5]);
        }
        usleep(rand_r(&seed) % 2000);
        ck_assert_str_eq(host_ask(&host, "unshare"), "0");
        for (size_t i = 0; i < 3; i++) {
            close(fds[i]);
        }
    }
    ck_assert_int_le(kernel_figure(host.pid, "status", "VmSize"), mapped + 256 * KIB);
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 3);
    expect_recovery(&host, descriptors);
}
END_TEST

START_TEST(an_idle_agent_keeps_under_300_kib_after_commands)
{
    struct host bare = host_start(HOSTS "idle");
    struct host host = host_start(PRELOAD HOSTS "idle");
    use_agent(host.pid);
    int fd = bare_connect(host.pid);
    struct buffer request = {0};
    while (request.size < 60000) {
        buffer_printf(&request, "{\"a\":[\"%0*d\"]},", (int)(request.size % 3000), 0);
    }
    bare_send(fd, text("[%s0]\n", request.data));
    ck_assert_str_ne(bare_read(fd), "");
    close(fd);
    int64_t without = kernel_figure(bare.pid, "smaps_rollup", "Anonymous");
    /* It writes to some twenty places, and each takes a page, however large that is. */
    int64_t most = (int64_t)max_u64(300 * KIB, 24 * (uint64_t)getpagesize());
    eventually(kernel_figure(host.pid, "smaps_rollup", "Anonymous") - without < most);
}
END_TEST

/* The commands from `first` to `last` read what is damaged; the others must not crash. */
static void expect_damage(const char *kind, size_t first, size_t last)
{
    struct host host = host_spawn(PRELOAD HOSTS "damage %s", kind);
    const char *address = host_read(&host);
    for (size_t i = 0; i < 3; i++) {
        struct outcome outcome = hpcmd("%d %s --no-attach --json", host.pid, commands[i]);
        if (i >= first && i <= last) {
            ck_assert_msg(outcome.status == 1 && strstr(outcome.out, "corrupt_heap") != NULL &&
                              strstr(outcome.out, address) != NULL,
                          "%s at %s: %s said %.500s", kind, address, commands[i], outcome.out);
        }
        ck_assert_str_eq(host_ask(&host, ""), "alive");
    }
    ck_assert(last < 2 || access("out.hprof", F_OK) != 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(an_overflow_into_a_used_blocks_size_is_located_by_a_dump)
{
    expect_damage("size", 2, 2);
}
END_TEST

START_TEST(an_overflow_into_a_free_blocks_size_is_located)
{
    expect_damage("free_size", 0, 2);
}
END_TEST

START_TEST(a_damaged_heap_header_is_not_taken_for_a_huge_heap)
{
    struct host host = host_spawn(PRELOAD HOSTS "damage heap_header");
    host_read(&host);
    struct outcome outcome = hpcmd("%d leaks --json", host.pid);
    assert_contains(outcome.out, "corrupt_heap");
    assert_contains(outcome.out, "in arena 1");
    ck_assert_str_eq(host_ask(&host, ""), "alive");
}
END_TEST

START_TEST(an_overflow_into_top_is_located)
{
    expect_damage("top", 0, 2);
}
END_TEST

START_TEST(a_damaged_free_list_link_is_located)
{
    expect_damage("link", 0, 2);
}
END_TEST

START_TEST(a_damaged_fast_bin_link_is_located)
{
    expect_damage("fast_link", 0, 2);
}
END_TEST

int main(void)
{
    return RUN_TESTS(out_of_memory_at_any_point_is_an_error_and_passes,
                     out_of_descriptors_at_any_point_is_an_error_and_passes,
                     a_failed_restart_leaves_no_thread_and_the_next_one_works,
                     restarts_in_the_middle_of_commands_leave_nothing_behind,
                     an_idle_agent_keeps_under_300_kib_after_commands,
                     an_overflow_into_a_used_blocks_size_is_located_by_a_dump,
                     an_overflow_into_a_free_blocks_size_is_located,
                     a_damaged_heap_header_is_not_taken_for_a_huge_heap,
                     an_overflow_into_top_is_located, a_damaged_free_list_link_is_located,
                     a_damaged_fast_bin_link_is_located);
}

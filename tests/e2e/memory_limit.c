#include <poll.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/attaching.h"
#include "tests/support/cgroup.h"
#include "tests/support/guest.h"
#include "tests/support/results.h"

/* They take 92 MiB, and their graph about 60 MiB. */
enum {
    TINY_BLOCKS = 3000000
};

static struct host start_limited_host(uint64_t limit_bytes)
{
    return cgroup_start_host(limit_bytes, PRELOAD HOSTS "figures");
}

static bool has_child(pid_t pid)
{
    return shell("grep -q '^State:.[^ZX]' /proc/$(cat /proc/%d/task/*/children | tr -d ' "
                 "')/task/*/status",
                 pid)
               .status == 0;
}

START_TEST(native_stats_shows_the_limit_as_it_is_now)
{
    struct host host = start_limited_host(200 * MIB);
    ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "limit_bytes"), 200 * MIB);
    cgroup_set_limit(64 * MIB);
    ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "limit_bytes"), 64 * MIB);
    host_finish(&host);
}
END_TEST

START_TEST(metrics_have_the_limit_whether_or_not_the_cli_sees_the_cgroup)
{
    struct host host = start_limited_host(200 * MIB);
    host_ask(&host, "grow 5000 10000");
    const char *const viewers[] = {"",
                                   "unshare -m sh -c 'umount -l /sys/fs/cgroup && exec \"$@\"' - "};
    for (size_t i = 0; i < 2; i++) {
        json_t *figures =
            parse(shell("%s" HPCMD " %d metrics --json --timeout 20s", viewers[i], host.pid).out);
        ck_assert_int_eq(figure(figures, "limit_bytes"), 200 * MIB);
        assert_near(figure(figures, "limit_used_bytes"), 50000000, 4 * MIB);
    }
    host_finish(&host);
}
END_TEST

START_TEST(a_snapshot_is_refused_under_a_tight_limit_unless_forced)
{
    struct host host = start_limited_host(120 * MIB);
    host_ask(&host, "grow 10000 10000");
    struct outcome refusal = hpcmd("%d heap_dump out.hprof --json", host.pid);
    ck_assert_int_eq(refusal.status, 1);
    assert_contains(refusal.out, "\"code\":\"no_memory\"");
    assert_contains(refusal.out, "memory limit");
    assert_contains(refusal.out, "--force");
    ck_assert_str_eq(shell("ls -A").out, "");
    assert_near(figure(ask(host.pid, "heap_dump /dev/null --force"), "blocks"), 10000, 5);
    cgroup_set_limit(200 * MIB);
    assert_near(figure(ask(host.pid, "heap_dump /dev/null"), "blocks"), 10000, 5);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(a_snapshot_is_given_up_in_time_while_another_command_holds_up_the_agent)
{
    struct host host = cgroup_start_host(200 * MIB, HOSTS "obstinate");
    int dump = bare_connect(host.pid);
    bare_send(
        dump,
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"heap_dump\",\"params\":{\"contents\":true}}\n");
    eventually(has_child(host.pid));
    int64_t used_bytes = figure(ask(host.pid, "sample"), "limit_used_bytes");
    host_ask(&host, "trap");
    host_ask(&host, "raw");
    host_ask(&host, "trapped");
    /* This waits for the application's command, for 10 s. */
    struct pollfd waiting = {bare_connect(host.pid), POLLIN, 0};
    bare_send(waiting.fd, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"maps\"}\n");
    ck_assert_int_eq(poll(&waiting, 1, 300), 0);
    ck_assert(has_child(host.pid));
    cgroup_set_limit((uint64_t)used_bytes + 3 * MIB);
    eventually(!has_child(host.pid));
    ck_assert_int_eq(poll(&waiting, 1, 0), 0);
    cgroup_set_limit(200 * MIB);
    host_ask(&host, "free");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(an_attach_that_the_limit_has_no_room_for_is_refused_unless_forced)
{
    struct host host = cgroup_start_host(120 * MIB, HOSTS "figures");
    host_ask(&host, "grow 1000 10000");
    int64_t anonymous_bytes = kernel_figure(host.pid, "smaps_rollup", "Anonymous");
    cgroup_set_limit(anonymous_bytes + 2 * MIB);
    attaching_is_refused(HPCMD, host.pid, "", "memory limit", "--force");
    ck_assert_int_gt(figure(ask(host.pid, "sample"), "rss_bytes"), anonymous_bytes);
    ck_assert_int_eq(attaching_agent_copies(host.pid), 0);
    ck_assert_int_eq(cgroup_oom_kills(), 0);
    ask(host.pid, "trim --force");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

static struct host start_tiny_blocks(uint64_t limit_bytes)
{
    struct host host = cgroup_start_host(limit_bytes, PRELOAD HOSTS "faults");
    host_ask(&host, "leak 1000 1000");
    host_ask(&host, text("cache %d 16", TINY_BLOCKS));
    return host;
}

static json_t *ask_inside(int status, const char *words)
{
    struct outcome outcome = cgroup_shell(text(HPCMD " %s --json", words));
    ck_assert_msg(outcome.status == status, "%s: %d: %.1000s%.1000s", words, outcome.status,
                  outcome.out, outcome.err);
    ck_assert_int_eq(cgroup_oom_kills(), 0);
    return parse(outcome.out);
}

START_TEST(diagnose_in_the_hosts_cgroup_kills_nobody_and_says_what_it_left_out)
{
    struct host host = start_tiny_blocks(210 * MIB);
    const char *command = text("%d diagnose", host.pid);
    ck_assert_ptr_nonnull(find_entry(ask_inside(0, command), "findings", "kind", "holder"));
    /* The graph fails while it is filled, and before. */
    const uint64_t limits_mib[] = {170, 140};
    for (size_t i = 0; i < COUNT_OF(limits_mib); i++) {
        cgroup_set_limit(limits_mib[i] * MIB);
        json_t *result = ask_inside(0, command);
        assert_contains(notes_of(result), "holders were not looked for: the graph");
        json_t *in_use = find_entry(result, "findings", "kind", "in_use");
        assert_near(figure(named(in_use, "types", "malloc(24)"), "blocks"), TINY_BLOCKS, 5);
        assert_near(figure(find_entry(result, "findings", "kind", "leak"), "bytes"), 1000000, 2000);
    }
    json_t *holders = ask_inside(1, text("%d holders", host.pid));
    ck_assert_ptr_null(json_object_get(holders, "holders"));
    assert_near(figure(named(holders, "types", "malloc(24)"), "blocks"), TINY_BLOCKS, 5);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(a_dump_and_a_histogram_go_without_types_where_the_graph_does_not_fit)
{
    struct host host = start_tiny_blocks(170 * MIB);
    json_t *result = ask_inside(0, text("%d heap_dump heap.hprof.gz", host.pid));
    assert_contains(notes_of(result), "the dump has no types from debug information: the graph");
    json_t *saved = parse(hpcmd("analyze heap.hprof.gz --no-types --json").out);
    ck_assert_int_eq(figure(saved, "bytes"), figure(result, "bytes"));
    result = ask_inside(0, text("%d heap_histogram", host.pid));
    assert_contains(notes_of(result), "the blocks have no types from debug information");
    assert_near(figure(named(result, "types", "malloc(24)"), "blocks"), TINY_BLOCKS, 5);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(analyze_under_a_limit_gives_what_fits)
{
    struct host host = start_tiny_blocks(400 * MIB);
    ask(host.pid, "heap_dump heap.capture --format capture");
    json_t *whole = ask(host.pid, "heap_dump heap.hprof");
    int64_t leaked = figure(ask(host.pid, "leaks"), "leaked_bytes");
    cgroup_set_limit(140 * MIB);
    json_t *result = ask_inside(0, "analyze heap.capture");
    assert_contains(notes_of(result), "holders were not looked for");
    ck_assert_int_eq(figure(result, "bytes"), figure(whole, "bytes"));
    ck_assert_int_eq(figure(result, "leaked_bytes"), leaked);
    result = ask_inside(0, "analyze heap.hprof");
    assert_contains(notes_of(result), "leaks were not looked for");
    ck_assert_int_eq(figure(result, "bytes"), figure(whole, "bytes"));
    ck_assert_ptr_null(json_object_get(result, "leaked_bytes"));
    assert_contains(shown(ask_inside(1, "analyze heap.hprof --html page.html")), "no_memory");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(the_graph_may_run_out_of_room_at_any_stage)
{
    struct host host = start_tiny_blocks(400 * MIB);
    ask(host.pid, "heap_dump heap.capture --format capture");
    json_t *whole = ask_inside(0, "analyze heap.capture");
    size_t refusals = 0;
    for (uint64_t limit_mib = 135;; limit_mib += 5) {
        ck_assert_uint_le(limit_mib, 190);
        cgroup_set_limit(limit_mib * MIB);
        json_t *result = ask_inside(0, "analyze heap.capture");
        if (json_object_get(result, "holders") != NULL) {
            ck_assert(json_equal(result, whole));
            break;
        }
        assert_contains(notes_of(result), "holders were not looked for");
        ck_assert(json_equal(json_object_get(result, "types"), json_object_get(whole, "types")));
        ck_assert(json_equal(json_object_get(result, "groups"), json_object_get(whole, "groups")));
        refusals++;
    }
    ck_assert_uint_ge(refusals, 3);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(a_file_in_memory_is_refused_before_it_causes_a_kill)
{
    struct host host = start_tiny_blocks(150 * MIB);
    const char *file = text("/dev/shm/hpcmd-test-%d.hprof", getpid());
    json_t *refusal = ask_inside(1, text("%d heap_dump %s --force", host.pid, file));
    assert_contains(shown(refusal), "tmpfs");
    ck_assert_int_ne(access(file, F_OK), 0);
    struct outcome outcome =
        cgroup_shell(text(HPCMD " %d heap_dump - --force >%s", host.pid, file));
    const char *size = shell("stat -c %%s %s; rm %s", file, file).out;
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, "tmpfs");
    ck_assert_str_eq(size, "0\n");
    ck_assert_int_eq(cgroup_oom_kills(), 0);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(hpcmd_is_the_first_victim_but_a_program_that_it_runs_is_not)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    struct host watch = host_spawn(HPCMD " %d watch --json", host.pid);
    host_read(&watch);
    ck_assert_str_eq(shell("cat /proc/%d/oom_score_adj", watch.pid).out, "1000\n");
    ck_assert_str_eq(hpcmd("run -- cat /proc/self/oom_score_adj").out,
                     shell("cat /proc/self/oom_score_adj").out);
}
END_TEST

START_TEST(cached_directory_entries_are_room)
{
    struct host host = start_limited_host(400 * MIB);
    /* The kernel keeps about 200 bytes for each name that was looked up in vain, and more for a
     * long one. */
    ck_assert_int_eq(cgroup_shell("/usr/bin/python3 -c 'import os\n"
                                  "for i in range(800000): os.access(\"%0200d\" % i, 0)'")
                         .status,
                     0);
    int64_t charged = cgroup_charged_bytes();
    ck_assert_msg(charged > 200 << 20, "this test needs /tmp on a disk: %lld", (long long)charged);
    /* Version 1 tells only a part of it for certain. */
    ck_assert_int_lt(figure(ask(host.pid, "sample"), "limit_used_bytes"), charged - charged / 3);
    host_finish(&host);
}
END_TEST

int main(void)
{
    cgroup_create();
    int status =
        RUN_TESTS(diagnose_in_the_hosts_cgroup_kills_nobody_and_says_what_it_left_out,
                  a_dump_and_a_histogram_go_without_types_where_the_graph_does_not_fit,
                  analyze_under_a_limit_gives_what_fits, the_graph_may_run_out_of_room_at_any_stage,
                  a_file_in_memory_is_refused_before_it_causes_a_kill,
                  hpcmd_is_the_first_victim_but_a_program_that_it_runs_is_not,
                  native_stats_shows_the_limit_as_it_is_now,
                  metrics_have_the_limit_whether_or_not_the_cli_sees_the_cgroup,
                  a_snapshot_is_refused_under_a_tight_limit_unless_forced,
                  a_snapshot_is_given_up_in_time_while_another_command_holds_up_the_agent,
                  an_attach_that_the_limit_has_no_room_for_is_refused_unless_forced,
                  cached_directory_entries_are_room);
    cgroup_remove();
    return status;
}

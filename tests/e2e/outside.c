/* From outside, a process gives the answers that its agent gives, and stays as it was. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/array.h"
#include "common/text.h"
#include "tests/support/attaching.h"
#include "tests/support/results.h"
#include "tests/support/services.h"

static void assert_same(const json_t *outside, const json_t *inside, const char *key)
{
    ck_assert_msg(json_object_get(inside, key) != NULL, "no %s in %s", key, shown(inside));
    ck_assert_msg(json_equal(json_object_get(outside, key), json_object_get(inside, key)),
                  "%s differs:\n%.1500s\n%.1500s", key, shown(json_object_get(outside, key)),
                  shown(json_object_get(inside, key)));
}

/* The agent comes first, since loading it allocates. */
static void compare_with_agent(pid_t pid)
{
    static const char *const compared[][4] = {
        {"heap_histogram", "blocks", "bytes", "types"},
        {"leaks", "leaked_blocks", "leaked_bytes", "coverage"},
        {"holders", "held_bytes", "blocks", "bytes"},
    };
    ask(pid, "native_stats");
    for (size_t i = 0; i < COUNT_OF(compared); i++) {
        const json_t *inside = ask(pid, "%s", compared[i][0]);
        const json_t *outside = ask(pid, "%s --outside", compared[i][0]);
        for (size_t key = 1; key < COUNT_OF(compared[i]); key++) {
            assert_same(outside, inside, compared[i][key]);
        }
        const json_t *holders = json_object_get(inside, "holders");
        for (size_t at = 0; at < json_array_size(holders) && at < 5; at++) {
            assert_same(json_array_get(json_object_get(outside, "holders"), at),
                        json_array_get(holders, at), "retained_bytes");
        }
    }
}

struct ledger {
    int64_t lost_blocks;
    int64_t lost_bytes;
    ARRAY(struct entry {
        uint64_t address;
        int64_t retained_bytes;
    }) samples;
};

static struct ledger build_graph(struct host *host)
{
    struct ledger ledger = {0};
    const char *last = "";
    for (char *line = host_ask(host, "build"); strcmp(line, "done") != 0; line = host_read(host)) {
        strtok(line, " ");
        const char *name = strtok(NULL, " ");
        uint64_t address = strtoull(strtok(NULL, " "), NULL, 16);
        int64_t size = atol(strtok(NULL, " "));
        struct entry entry = {address, atol(strtok(NULL, " "))};
        if (strcmp(name, "lost") == 0) {
            ledger.lost_blocks++;
            ledger.lost_bytes += size;
        } else if (strcmp(name, last) != 0 && entry.retained_bytes > size) {
            ck_assert(ARRAY_PUSH(&ledger.samples, entry));
        }
        last = name;
    }
    return ledger;
}

static void check_ledger(pid_t pid, const struct ledger *ledger, const char *options)
{
    const json_t *leaks = ask(pid, "leaks %s", options);
    ck_assert_int_eq(figure(leaks, "leaked_blocks"), ledger->lost_blocks);
    ck_assert_int_eq(figure(leaks, "leaked_bytes"), ledger->lost_bytes);
    ck_assert_uint_ge(ledger->samples.count, 10);
    for (size_t i = 0; i < ledger->samples.count; i++) {
        const struct entry *entry = &ledger->samples.items[i];
        const json_t *result = ask(pid, "holders --path 0x%" PRIx64 " %s", entry->address, options);
        const json_t *steps = json_object_get(json_object_get(result, "path"), "steps");
        ck_assert_int_eq(
            figure(json_array_get(steps, json_array_size(steps) - 1), "retained_bytes"),
            entry->retained_bytes);
    }
}

START_TEST(a_known_graph_is_as_its_ledger_and_its_agent_say)
{
    struct host host = host_start(HOSTS "graph");
    struct ledger ledger = build_graph(&host);
    const char *before = attaching_footprint(host.pid);
    check_ledger(host.pid, &ledger, "--outside");
    ck_assert_str_eq(attaching_footprint(host.pid), before);
    compare_with_agent(host.pid);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_static_stripped_program_with_threads_is_read_from_outside_by_default)
{
    struct host host = host_start(HOSTS "graph_static");
    struct ledger ledger = build_graph(&host);
    const char *before = attaching_footprint(host.pid);
    check_ledger(host.pid, &ledger, "");
    static const char *const commands[] = {"diagnose",
                                           "leaks",
                                           "holders",
                                           "heap_histogram",
                                           "heap_dump dump",
                                           "malloc_info",
                                           "maps",
                                           "threads",
                                           "native_stats",
                                           "trim --dry-run",
                                           "sample",
                                           "metrics",
                                           "watch --count 2 --interval 100ms"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct outcome outcome = hpcmd("%d %s", host.pid, commands[i]);
        ck_assert_msg(outcome.status == 0, "%s: %s", commands[i], outcome.err);
        assert_contains(outcome.err, "statically linked");
        assert_contains(outcome.err, "from outside");
    }
    ck_assert_int_eq(figure(parse(hpcmd("analyze dump --json").out), "leaked_bytes"),
                     ledger.lost_bytes);
    const json_t *threads = ask(host.pid, "threads");
    ck_assert_uint_eq(json_array_size(json_object_get(threads, "threads")), 2);
    named(threads, "threads", "keeper");
    ck_assert_int_eq(hpcmd("%d leaks --no-attach", host.pid).status, 3);
    ck_assert_str_eq(attaching_footprint(host.pid), before);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_command_that_needs_an_agent_is_refused_and_a_script_may_mix_both_ways)
{
    struct host host = host_start(HOSTS "idle");
    const char *before = attaching_footprint(host.pid);
    static const char *const commands[] = {"trim", "profile_start", "timeline", "set", "detach"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct outcome outcome = hpcmd("%d %s --outside --json", host.pid, commands[i]);
        ck_assert_int_eq(outcome.status, 1);
        assert_contains(outcome.out, "\"code\":\"unsupported\"");
        assert_contains(outcome.out, "needs an agent");
    }
    assert_contains(hpcmd("%d leaks --outside", host.pid).err, "has not called glibc's malloc");
    ck_assert_str_eq(attaching_footprint(host.pid), before);
    struct outcome mixed = shell(
        "printf 'threads --outside\\ntrim\\nmaps --outside\\n' | " HPCMD " %d -f -", host.pid);
    ck_assert_msg(mixed.status == 0, "%s", mixed.err);
    ck_assert_str_eq(mixed.err, text("hpcmd: attached to process %d\n", host.pid));
    attaching_check_and_finish(&host);
}

START_TEST(no_hideout_of_a_block_is_missed)
{
    struct host host = host_start(HOSTS "hideouts " HOSTS "tls_plugin");
    ck_assert_int_eq(figure(ask(host.pid, "leaks --outside"), "leaked_blocks"), 0);
    int64_t count = host_number(&host, "forget");
    ck_assert_int_eq(figure(ask(host.pid, "leaks --outside"), "leaked_blocks"), count);
}

static void check_no_leak(struct host *host, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        const json_t *result = ask(host->pid, "leaks --outside");
        ck_assert_msg(figure(result, "leaked_blocks") == 0, "%s", shown(result));
    }
    ck_assert_int_eq(host_finish(host), 0);
}

START_TEST(threads_that_never_stop_allocating_show_no_leak_and_no_damage)
{
    static const char *const names[] = {"six_threads", "six_threads_static"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct host host = host_start(HOSTS "%s", names[i]);
        host_ask(&host, "start");
        check_no_leak(&host, 12);
    }
}

START_TEST(a_lone_thread_is_not_copied_in_the_midst_of_malloc)
{
    struct host host = host_start(HOSTS "lone_churn");
    check_no_leak(&host, 40);
}

START_TEST(nginx_gives_the_same_answers)
{
    struct service nginx = service_start_nginx();
    compare_with_agent(nginx.pid);
    compare_with_agent(service_find_child(&nginx, "worker process"));
    ck_assert_int_eq(shell("%s", nginx.request).status, 0);
    ck_assert_str_eq(shell("cat log").out, "");
    service_stop(&nginx);
}

START_TEST(postgres_gives_the_same_answers_and_sees_no_child)
{
    struct service postgres = service_start_postgres();
    struct host session = host_spawn("psql -XAt -h \"$PWD\" -p 5432 -U tester postgres");
    const char *backend = host_ask(&session, "select pg_backend_pid();");
    compare_with_agent(atoi(backend));
    ask(postgres.pid, "diagnose --outside");
    ck_assert_str_eq(host_ask(&session, "select pg_backend_pid();"), backend);
    ck_assert_int_eq(host_finish(&session), 0);
    service_stop(&postgres);
    ck_assert_str_eq(shell("grep -E 'PANIC|WARNING|terminated by' log").out, "");
}

/* Its timer resizes a few buffers, so two snapshots are not quite the same. */
START_TEST(redis_on_jemalloc_gives_the_same_answers)
{
    struct service redis = service_start_redis();
    ck_assert_int_eq(
        shell("seq 5000 | sed 's/.*/set key& value&/' | redis-cli -s socket >/dev/null").status, 0);
    const json_t *inside = ask(redis.pid, "holders");
    const json_t *outside = ask(redis.pid, "holders --outside");
    ck_assert_int_gt(figure(outside, "blocks"), 15000);
    assert_near(figure(outside, "blocks"), figure(inside, "blocks"), 20);
    assert_near(figure(outside, "held_bytes"), figure(inside, "held_bytes"), 131072);
    assert_same(ask(redis.pid, "leaks --outside"), ask(redis.pid, "leaks"), "leaked_bytes");
    ck_assert_int_eq(shell("%s", redis.request).status, 0);
    service_stop(&redis);
}

START_TEST(python_gives_the_same_answers)
{
    struct host host = host_start("/usr/bin/python3 -uc \"t = [bytes(600 + i) for i in range(5000)]"
                                  "; print('ready'); import sys; sys.stdin.read()\"");
    compare_with_agent(host.pid);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(maps_lists_the_largest_regions_and_says_what_it_left_out)
{
    struct host host = host_start(HOSTS "graph");
    build_graph(&host);
    const json_t *all = json_object_get(ask(host.pid, "maps --outside --sort size"), "regions");
    for (size_t i = 1; i < json_array_size(all); i++) {
        ck_assert_int_ge(figure(json_array_get(all, i - 1), "size_bytes"),
                         figure(json_array_get(all, i), "size_bytes"));
    }
    const json_t *result = ask(host.pid, "maps --outside --top 2");
    const json_t *top = json_object_get(result, "regions");
    ck_assert_uint_eq(json_array_size(top), 2);
    ck_assert_int_eq(figure(result, "omitted_regions"), json_array_size(all) - 2);
    int64_t first = figure(json_array_get(top, 0), "rss_bytes");
    ck_assert_int_ge(first, 3000000);
    ck_assert_int_eq(first + figure(json_array_get(top, 1), "rss_bytes") +
                         figure(result, "omitted_rss_bytes"),
                     figure(result, "rss_bytes"));
    assert_contains(hpcmd("%d maps --top 2", host.pid).out, "more regions");
}

START_TEST(without_the_right_to_trace_the_kernels_figures_remain)
{
    attaching_copy_programs("special_pages filtered");
    struct host host = host_start("./special_pages");
    host_ask(&host, "fill 1");
    const char *before = attaching_footprint(host.pid);
    int64_t rss = kernel_figure(host.pid, "status", "VmRSS");
    static const char *const commands[] = {"native_stats", "metrics", "watch --count 1"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct outcome outcome = shell(AS_NOBODY "./hpcmd %d %s --json", host.pid, commands[i]);
        ck_assert_msg(outcome.status == 0, "%s: %s%s", commands[i], outcome.out, outcome.err);
        assert_near(figure(parse(outcome.out), "rss_bytes"), rss, 262144);
        ck_assert_ptr_null(json_object_get(parse(outcome.out), "heap_in_use_bytes"));
        ck_assert_ptr_null(json_object_get(parse(outcome.out), "pss_bytes"));
    }
    ck_assert_int_eq(shell(AS_NOBODY "./hpcmd %d maps", host.pid).status, 3);
    ck_assert_int_eq(shell(AS_NOBODY "./hpcmd %d leaks --outside", host.pid).status, 3);
    assert_contains(shell(AS_NOBODY "./hpcmd -l --all --json | grep '\"pid\":%d,'", host.pid).out,
                    "\"access\":\"kernel\"");
    /* As under Yama, /proc shows the map and ptrace is denied. */
    struct outcome denied =
        shell("./filtered deny %d ./hpcmd %d maps --json", SYS_ptrace, host.pid);
    ck_assert_msg(denied.status == 0, "%s%s", denied.out, denied.err);
    assert_near(figure(parse(denied.out), "rss_bytes"), rss, 262144);
    assert_contains(notes_of(parse(denied.out)), "ptrace");
    ck_assert_str_eq(attaching_footprint(host.pid), before);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(the_snapshot_does_not_show_in_the_kernels_figures)
{
    struct host host = host_start(HOSTS "special_pages");
    host_ask(&host, "fill 32");
    int64_t rss = kernel_figure(host.pid, "smaps_rollup", "Rss");
    int64_t pss = kernel_figure(host.pid, "smaps_rollup", "Pss");
    const json_t *result = ask(host.pid, "native_stats --outside");
    assert_near(figure(result, "heap_in_use_bytes"), 32 << 20, 65536);
    assert_near(figure(result, "rss_bytes"), rss, 262144);
    assert_near(figure(result, "pss_bytes"), pss, 524288);
    ck_assert_int_eq(figure(result, "threads"), 1);
}

START_TEST(a_poll_touches_nothing)
{
    struct host host = host_start(HOSTS "idle_static");
    struct outcome outcome =
        shell("printf 'metrics\\nwatch --count 2 --interval 100ms\\n' | strace "
              "-f -o calls -e trace=ptrace " HPCMD " %d -f -",
              host.pid);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    assert_contains(outcome.out, "hpcmd_rss_bytes");
    ck_assert_ptr_null(strstr(outcome.out, "version=\"0"));
    ck_assert_str_eq(shell("grep ptrace calls").out, "");
}

int main(void)
{
    return RUN_TESTS(
        a_known_graph_is_as_its_ledger_and_its_agent_say,
        a_static_stripped_program_with_threads_is_read_from_outside_by_default,
        a_command_that_needs_an_agent_is_refused_and_a_script_may_mix_both_ways,
        no_hideout_of_a_block_is_missed,
        threads_that_never_stop_allocating_show_no_leak_and_no_damage,
        a_lone_thread_is_not_copied_in_the_midst_of_malloc, nginx_gives_the_same_answers,
        postgres_gives_the_same_answers_and_sees_no_child, redis_on_jemalloc_gives_the_same_answers,
        python_gives_the_same_answers, maps_lists_the_largest_regions_and_says_what_it_left_out,
        without_the_right_to_trace_the_kernels_figures_remain,
        the_snapshot_does_not_show_in_the_kernels_figures, a_poll_touches_nothing);
}

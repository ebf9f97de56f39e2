/* A core gives what the agent gives for the same process. */
#include <stdlib.h>

#include "tests/support/cgroup.h"
#include "tests/support/cores.h"
#include "tests/support/results.h"
#include "tests/support/services.h"

struct answers {
    json_t *histogram;
    json_t *leaks;
    json_t *holders;
};

static struct answers answers_of(const char *target)
{
    return (struct answers){core_ask(target, "heap_histogram"), core_ask(target, "leaks"),
                            core_ask(target, "holders --top 100000")};
}

/* Each entry as a line, sorted. A core has no names of threads, so those are left out. */
static char *lines_of(const json_t *result, const char *list, const char *bytes, const char *blocks)
{
    FILE *file = fopen("lines", "w");
    size_t i = 0;
    const json_t *entry = NULL;
    json_array_foreach (json_object_get(result, list), i, entry) {
        const char *kind = json_get_text(entry, "kind");
        bool names_thread = strcmp(kind, "thread") == 0 || strcmp(kind, "shared") == 0;
        fprintf(file, "%s %lld %lld\n", names_thread ? kind : json_get_text(entry, "name"),
                (long long)figure(entry, bytes), (long long)figure(entry, blocks));
    }
    fclose(file);
    return shell("sort lines").out;
}

static void assert_same_list(const json_t *ours, const json_t *agents, const char *list,
                             const char *bytes, const char *blocks)
{
    lines_of(agents, list, bytes, blocks);
    shell("sort lines >agent.lines");
    lines_of(ours, list, bytes, blocks);
    struct outcome difference = shell("sort lines | diff agent.lines -");
    ck_assert_msg(difference.status == 0, "%s differ: %.2000s", list, difference.out);
}

static void assert_same(const char *core, struct answers agents)
{
    struct answers ours = answers_of(core);
    ck_assert_int_gt(figure(agents.histogram, "blocks"), 10);
    ck_assert_int_gt(json_array_size(json_object_get(agents.holders, "holders")), 0);
    assert_same_list(ours.histogram, agents.histogram, "types", "bytes", "blocks");
    ck_assert_int_eq(figure(ours.leaks, "leaked_blocks"), figure(agents.leaks, "leaked_blocks"));
    ck_assert_int_eq(figure(ours.leaks, "leaked_bytes"), figure(agents.leaks, "leaked_bytes"));
    assert_same_list(ours.holders, agents.holders, "holders", "retained_bytes", "retained_blocks");
    ck_assert_ptr_null(json_object_get(ours.leaks, "pause_ms"));
}

/* Loading the agent adds a few blocks, which are the loader's. */
static void assert_same_but_for_the_loader(const char *core, struct answers agents)
{
    struct answers ours = answers_of(core);
    assert_near(figure(ours.histogram, "blocks"), figure(agents.histogram, "blocks"), 12);
    assert_near(figure(ours.histogram, "bytes"), figure(agents.histogram, "bytes"), 8192);
    ck_assert_int_eq(figure(ours.leaks, "leaked_blocks"), figure(agents.leaks, "leaked_blocks"));
    ck_assert_int_eq(figure(ours.leaks, "leaked_bytes"), figure(agents.leaks, "leaked_bytes"));
    for (size_t i = 0; i < 2; i++) {
        ck_assert_int_eq(
            figure(json_array_get(json_object_get(ours.holders, "holders"), i), "retained_bytes"),
            figure(json_array_get(json_object_get(agents.holders, "holders"), i),
                   "retained_bytes"));
    }
}

/* The first core is taken before any agent is in the process, unless it was preloaded. */
static struct answers check_with_gcore(pid_t pid)
{
    bool has_agent = shell("grep -q libhpcmd /proc/%d/maps", pid).status == 0;
    const char *before = core_by_gcore(pid);
    struct answers agents = answers_of(text("%d", pid));
    (has_agent ? assert_same : assert_same_but_for_the_loader)(before, agents);
    assert_same(core_by_gcore(pid), agents);
    return agents;
}

static void check_host(struct host host)
{
    struct answers agents = check_with_gcore(host.pid);
    assert_same(core_by_kernel(&host), agents);
}

static struct host start_graph(const char *environment)
{
    struct host host = host_start("%s" HOSTS "graph", environment);
    for (const char *line = host_ask(&host, "build"); strcmp(line, "done") != 0;) {
        line = host_read(&host);
    }
    return host;
}

START_TEST(cores_of_a_known_graph_give_what_the_agent_gives)
{
    cores_allow();
    check_host(start_graph(PRELOAD));
    check_host(start_graph(""));
}
END_TEST

START_TEST(cores_of_a_cxx_program_give_its_types_and_holders)
{
    cores_allow();
    check_host(host_start(HOSTS "holdings"));
}
END_TEST

START_TEST(cores_of_python_give_what_the_agent_gives)
{
    cores_allow();
    check_host(host_start(PRELOAD "/usr/bin/python3 -c 'import sys, json\n"
                                  "data = [bytes(600 + i %% 3000) for i in range(5000)]\n"
                                  "del data[::3]\n"
                                  "big = bytearray(5 << 20)\n"
                                  "print(\"ready\", flush=True); sys.stdin.read()'"));
}
END_TEST

START_TEST(cores_of_nginx_give_what_the_agent_gives)
{
    struct service nginx = service_start_nginx();
    check_with_gcore(service_find_child(&nginx, "worker"));
}
END_TEST

START_TEST(cores_of_postgres_give_what_the_agent_gives)
{
    struct service postgres = service_start_postgres();
    check_with_gcore(service_find_child(&postgres, "checkpointer"));
}
END_TEST

/* Its timer allocates, so it is made to wait in a command. */
START_TEST(cores_of_redis_give_the_blocks_of_jemalloc_that_the_agent_gives)
{
    struct host host = host_spawn(PRELOAD "redis-server --port 0 --unixsocket socket --save '' "
                                          "--enable-debug-command yes --logfile log");
    eventually(shell("redis-cli -s socket debug populate 20000").status == 0);
    host_spawn("redis-cli -s socket debug sleep 1000");
    eventually(strstr(hpcmd("%d threads", host.pid).out, "debugCommand") != NULL);
    /* jemalloc starts one more background thread when the agent first calls it. */
    ask(host.pid, "heap_histogram");
    struct answers agents = check_with_gcore(host.pid);
    ck_assert_int_gt(figure(agents.histogram, "blocks"), 60000);
    ck_assert_ptr_nonnull(find_entry(agents.histogram, "heaps", "allocator", "jemalloc"));
}
END_TEST

static void assert_finds_the_losses(const char *core)
{
    json_t *leaks = core_ask(core, "leaks");
    ck_assert_msg(figure(leaks, "leaked_blocks") == 10, "%s", shown(leaks));
    ck_assert_int_eq(figure(leaks, "leaked_bytes"), 30000);
    ck_assert_msg(strcmp(json_get_text(leaks, "coverage"), "complete") == 0, "%s", shown(leaks));
    json_t *histogram = core_ask(core, "heap_histogram");
    ck_assert_int_eq(figure(named(histogram, "types", "malloc(1000)"), "blocks"), 100);
    ck_assert_int_eq(figure(named(histogram, "types", "malloc(2008)"), "blocks"), 50);
}

START_TEST(cores_of_a_static_stripped_program_give_its_blocks_and_stacks)
{
    cores_allow();
    /* Its heap lies in the first GiB. At a random place there, some number would point into it. */
    struct host host = host_start("setarch -R " HOSTS "doomed_static");
    const char *cores[] = {core_by_gcore(host.pid), NULL};
    cores[1] = core_by_kernel(&host);
    for (size_t i = 0; i < 2; i++) {
        assert_finds_the_losses(cores[i]);
        json_t *threads = json_object_get(core_ask(cores[i], "threads"), "threads");
        ck_assert_int_eq(json_array_size(threads), 2);
        for (size_t at = 0; at < 2; at++) {
            json_t *thread = json_array_get(threads, at);
            ck_assert_msg(json_get_flag(thread, "complete"), "%s", shown(thread));
            ck_assert_int_ge(json_array_size(json_object_get(thread, "frames")), 5);
        }
    }
}
END_TEST

static char *frames_of(const char *target)
{
    return hpcmd("%s threads --json | jq -c '.threads | sort_by(.tid)[] | "
                 "[.tid, .complete, (.frames[] | .function)]'",
                 target)
        .out;
}

START_TEST(a_core_has_the_stacks_that_the_agent_sees)
{
    cores_allow();
    struct host host = host_start(PRELOAD HOSTS "doomed");
    const char *agents = frames_of(text("%d", host.pid));
    assert_contains(agents, "\"wait_in_handler\"");
    assert_contains(agents, "\"raise_signal\"");
    ck_assert_str_eq(frames_of(core_by_gcore(host.pid)), agents);
    const char *core = core_by_kernel(&host);
    ck_assert_str_eq(frames_of(core), agents);
    json_t *thread = json_array_get(json_object_get(core_ask(core, "threads"), "threads"), 0);
    ck_assert_ptr_null(json_object_get(thread, "name"));
    ck_assert_ptr_null(json_object_get(thread, "state"));
}
END_TEST

START_TEST(a_core_has_the_kernels_map_and_glibcs_figures_but_no_rss)
{
    cores_allow();
    struct host host = host_start(HOSTS "doomed");
    shell("awk '$6 != \"[vsyscall]\" { sub(/-.*/, \"\", $1); print \"0x\" $1, $2 } "
          "$6 ~ /^\\// { print \"0x\" $1, $6 }' /proc/%d/maps >kernel.lines",
          host.pid);
    const char *core = core_by_kernel(&host);
    hpcmd("%s maps --json | jq -r '.regions[] | .start + \" \" + (.permissions, .name)' >our.lines",
          core);
    ck_assert_str_eq(shell("grep -vxFf our.lines kernel.lines").out, "");
    assert_contains(shell("cat kernel.lines").out, "/doomed");
    assert_contains(shell("cat our.lines").out, "[vdso]");
    ck_assert_ptr_null(strstr(shown(core_ask(core, "maps")), "rss_bytes"));
    json_t *stats = core_ask(core, "native_stats");
    ck_assert_int_eq(figure(stats, "pid"), host.pid);
    ck_assert_ptr_null(json_object_get(stats, "rss_bytes"));
    int64_t bytes = figure(core_ask(core, "heap_histogram"), "bytes");
    assert_near(figure(stats, "heap_in_use_bytes"), bytes, 4096);
    assert_near(figure(core_ask(core, "malloc_info"), "in_use_bytes"), bytes, 4096);
}
END_TEST

START_TEST(compressed_cores_give_the_same_and_leave_no_file)
{
    cores_allow();
    struct host host = host_start(HOSTS "doomed");
    const char *core = core_by_kernel(&host);
    ck_assert_int_eq(
        shell("mkdir scratch && zstd -q %s -o a.zst && gzip -1 <%s >a.gz", core, core).status, 0);
    setenv("TMPDIR", "scratch", 1);
    assert_finds_the_losses("a.zst");
    assert_finds_the_losses("a.gz");
    ck_assert_int_eq(figure(core_ask("analyze", "a.gz"), "leaked_blocks"), 10);
    ck_assert_int_eq(shell("rmdir scratch").status, 0);
    assert_contains(hpcmd("a.zst leaks").err, "TMPDIR");
}
END_TEST

START_TEST(a_core_is_not_unpacked_into_memory_beyond_the_limit)
{
    struct host host = host_start("/usr/bin/python3 -c 'import sys; kept = b\"x\" * (200 << 20); "
                                  "print(\"ready\", flush=True); sys.stdin.read()'");
    ck_assert_int_eq(shell("zstd -q1 --rm %s -o a.zst", core_by_gcore(host.pid)).status, 0);
    cgroup_set_limit(150 << 20);
    struct outcome outcome = cgroup_shell("env TMPDIR=/dev/shm " HPCMD " a.zst leaks");
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, "/dev/shm is in memory");
    ck_assert_int_eq(cgroup_oom_kills(), 0);
}
END_TEST

START_TEST(analyze_reads_a_core_as_it_reads_the_dump_of_that_core)
{
    const char *core = core_by_gcore(host_start(HOSTS "doomed").pid);
    core_ask(core, "heap_dump out.hprof");
    json_t *direct = core_ask("analyze", "%s", core);
    json_t *dumped = core_ask("analyze", "out.hprof");
    ck_assert_int_eq(figure(named(direct, "holders", "kept"), "retained_bytes"), 100000);
    assert_same_list(direct, dumped, "types", "bytes", "blocks");
    assert_same_list(direct, dumped, "holders", "retained_bytes", "retained_blocks");
    ck_assert_int_eq(figure(core_ask("analyze", "%s out.hprof", core), "leaked_bytes_delta"), 0);
    struct outcome bounded = hpcmd("analyze %s --max-size 100", core);
    ck_assert_int_eq(bounded.status, 1);
    assert_contains(bounded.err, "larger than the limit of 100 B");
}
END_TEST

START_TEST(advice_names_the_core_and_only_commands_that_work_on_it)
{
    const char *core = core_by_gcore(host_start(HOSTS "holdings 100000").pid);
    json_t *finding = find_entry(core_ask(core, "diagnose"), "findings", "kind", "holder");
    ck_assert_ptr_nonnull(finding);
    ck_assert_str_eq(json_get_text(finding, "advice"),
                     text("hpcmd %s holders --under %s", core, json_get_text(finding, "path")));
    const char *refused[] = {
        "trim",   "profile_start", "sample",  "timeline", "set log=x",
        "detach", "watch",         "metrics", "profile",  "native_stats --baseline"};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        struct outcome outcome = hpcmd("%s %s", core, refused[i]);
        ck_assert_msg(outcome.status == 1, "%s: %d %s", refused[i], outcome.status, outcome.err);
        assert_contains(outcome.err, "core file");
    }
}
END_TEST

START_TEST(a_name_selects_its_processes_even_beside_a_file_of_that_name)
{
    const char *name = text("namesake%d", getpid());
    shell("cp " HOSTS "doomed %s", name);
    struct host host = host_start(PRELOAD "./%s", name);
    ck_assert_int_gt(figure(core_ask(name, "native_stats"), "rss_bytes"), 0);
    ck_assert_int_gt(figure(core_ask(text("./%s", name), "native_stats"), "rss_bytes"), 0);
    shell("mv %s program && mv %s %s", name, core_by_gcore(host.pid), name);
    ck_assert_int_gt(figure(core_ask(name, "native_stats"), "rss_bytes"), 0);
    assert_contains(hpcmd("%s native_stats", name).err, text("./%s", name));
    ck_assert_ptr_null(json_object_get(core_ask(text("./%s", name), "native_stats"), "rss_bytes"));
    ck_assert_int_eq(host_finish(&host), 0);
    ck_assert_int_eq(figure(core_ask(name, "leaks --exe program"), "leaked_blocks"), 10);
}
END_TEST

int main(void)
{
    cgroup_create();
    int status = RUN_TESTS(cores_of_a_known_graph_give_what_the_agent_gives,
                           cores_of_a_cxx_program_give_its_types_and_holders,
                           cores_of_python_give_what_the_agent_gives,
                           cores_of_nginx_give_what_the_agent_gives,
                           cores_of_postgres_give_what_the_agent_gives,
                           cores_of_redis_give_the_blocks_of_jemalloc_that_the_agent_gives,
                           cores_of_a_static_stripped_program_give_its_blocks_and_stacks,
                           a_core_has_the_stacks_that_the_agent_sees,
                           a_core_has_the_kernels_map_and_glibcs_figures_but_no_rss,
                           compressed_cores_give_the_same_and_leave_no_file,
                           a_core_is_not_unpacked_into_memory_beyond_the_limit,
                           analyze_reads_a_core_as_it_reads_the_dump_of_that_core,
                           advice_names_the_core_and_only_commands_that_work_on_it,
                           a_name_selects_its_processes_even_beside_a_file_of_that_name);
    cgroup_remove();
    return status;
}

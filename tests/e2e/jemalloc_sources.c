/* A jemalloc heap is the same through the agent, from outside and in a core.
 * An argument names another libjemalloc.so.2 than the system's.
 */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/allocators.h"
#include "tests/support/cores.h"
#include "tests/support/services.h"

enum {
    LOST = 300,      /* as in hosts/jemalloc_heap.c */
    DOOMED_LOST = 10 /* as in hosts/doomed.c, of the class of 3,072 bytes */
};

static const char *library = LIBRARIES "libjemalloc.so.2";

/* A target is the first word of a command line and its last. */
struct target {
    const char *name;
    const char *option;
};

static struct target agent(pid_t pid)
{
    return (struct target){text("%d", pid), ""};
}

static struct target outside(pid_t pid)
{
    return (struct target){text("%d", pid), "--outside"};
}

static struct target core(const char *path)
{
    return (struct target){path, ""};
}

static json_t *ask_once(struct target target, const char *command)
{
    unlink("out.hprof");
    return core_ask(target.name, "%s %s", command, target.option);
}

static bool is_busy(const json_t *result)
{
    return strstr(notes_of(result), "inside jemalloc") != NULL;
}

/* A thread that has just answered may not be waiting yet. A core will not change. */
static json_t *ask_at_rest(struct target target, const char *command)
{
    json_t *result = ask_once(target, command);
    for (int i = 0; i < 20 && is_busy(result); i++) {
        result = ask_once(target, command);
    }
    ck_assert_msg(!is_busy(result), "%s %s: %s", target.name, target.option, shown(result));
    return result;
}

static struct target core_at_rest(pid_t pid)
{
    struct target taken = core(core_by_gcore(pid));
    for (int i = 0; i < 3 && is_busy(ask_once(taken, "malloc_info")); i++) {
        taken = core(core_by_gcore(pid));
    }
    return taken;
}

/* Counts the entries that are alike. A core has no names of threads, so those are left out. */
static json_t *count_entries(const json_t *list, const char *bytes, const char *blocks)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const char *kind = json_get_text(entry, "kind");
        bool names_thread = strcmp(kind, "thread") == 0 || strcmp(kind, "shared") == 0;
        const char *key = text("%s %ld %ld", names_thread ? kind : json_get_text(entry, "name"),
                               figure(entry, bytes), figure(entry, blocks));
        json_object_set_new(counts, key,
                            json_integer(json_integer_value(json_object_get(counts, key)) + 1));
    }
    ck_assert_uint_gt(json_object_size(counts), 0);
    return counts;
}

static void copy_figures(json_t *summary, const json_t *result, const char *const *keys)
{
    for (; *keys != NULL; keys++) {
        ck_assert_msg(json_object_get(result, *keys) != NULL, "no %s in %s", *keys, shown(result));
        json_object_set(summary, *keys, json_object_get(result, *keys));
    }
}

#define COPY(summary, result, ...)                                                                 \
    copy_figures(summary, result, (const char *const[]){__VA_ARGS__, NULL})

static json_t *describe_figures(struct target target)
{
    json_t *summary = json_object();
    json_t *info = ask_at_rest(target, "malloc_info");
    COPY(summary, info, "allocator", "in_use_bytes", "free_bytes", "system_bytes", "arenas",
         "size_classes");
    COPY(summary, json_object_get(info, "own"), "active_bytes", "dirty_bytes", "muzzy_bytes",
         "retained_bytes");
    COPY(summary, ask_at_rest(target, "native_stats"), "heap_in_use_bytes", "heap_free_bytes",
         "heap_reclaimable_bytes", "heap_pinned_bytes");
    return summary;
}

static json_t *describe_lists(struct target target)
{
    json_t *summary = json_object();
    COPY(summary, ask_at_rest(target, "leaks"), "leaked_blocks", "leaked_bytes", "heaps");
    COPY(summary, ask_at_rest(target, "heap_dump out.hprof"), "blocks");
    json_t *types = json_object_get(ask_at_rest(target, "heap_histogram --top 100000"), "types");
    json_object_set_new(summary, "types", count_entries(types, "bytes", "blocks"));
    json_t *holders = json_object_get(ask_at_rest(target, "holders --top 100000"), "holders");
    json_object_set_new(summary, "holders",
                        count_entries(holders, "retained_bytes", "retained_blocks"));
    return summary;
}

/* A server's timers change what rests in its caches, and a host that waits does not. */
static json_t *describe_blocks(struct target target)
{
    json_t *summary = describe_lists(target);
    COPY(summary, ask_at_rest(target, "heap_dump out.hprof"), "heap_in_use_bytes", "cached_bytes");
    return summary;
}

static void assert_same(json_t *ours, json_t *agents)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (agents, key, value) {
        ck_assert_msg(json_equal(json_object_get(ours, key), value),
                      "%s is %.1500s, and for the agent %.1500s", key,
                      json_dumps(json_object_get(ours, key), JSON_ENCODE_ANY | JSON_SORT_KEYS),
                      json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS));
    }
}

static void assert_all_agree(pid_t pid, json_t *(*describe)(struct target))
{
    json_t *agents = describe(agent(pid));
    assert_same(describe(outside(pid)), agents);
    assert_same(describe(core_at_rest(pid)), agents);
}

static void assert_leaks(struct target target, int64_t blocks, int64_t bytes)
{
    json_t *leaks = ask_at_rest(target, "leaks");
    ck_assert_msg(figure(leaks, "leaked_blocks") == blocks, "%s", shown(leaks));
    ck_assert_int_eq(figure(leaks, "leaked_bytes"), bytes);
    ck_assert_str_eq(json_get_text(json_array_get(json_object_get(leaks, "heaps"), 0), "allocator"),
                     "jemalloc");
}

static void assert_refuses(struct target target, const char *command, const char *reason)
{
    struct outcome outcome = hpcmd("%s %s %s --json", target.name, command, target.option);
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.out, "\"unsupported\"");
    assert_contains(outcome.out, reason);
}

static struct host start(const char *settings, const char *program)
{
    return host_start("MALLOC_CONF=dirty_decay_ms:-1%s LD_PRELOAD=%s " HOSTS "%s", settings,
                      library, program);
}

static void build_doomed(const char *flags)
{
    struct outcome outcome = shell("cc -O1 -s -D_GNU_SOURCE -I" SOURCE_DIR " " SOURCE_DIR
                                   "/tests/hosts/doomed.c %s -pthread -lm -o host",
                                   flags);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
}

START_TEST(a_known_graph_is_the_same_in_each_source)
{
    cores_allow();
    struct host host = start("", "graph");
    for (const char *line = host_ask(&host, "build"); strcmp(line, "done") != 0;) {
        line = host_read(&host);
    }
    assert_all_agree(host.pid, describe_blocks);
    json_t *agents = describe_blocks(agent(host.pid));
    ck_assert_str_eq(json_get_text(ask_once(outside(host.pid), "leaks"), "coverage"), "complete");
    assert_same(describe_blocks(core(core_by_kernel(&host))), agents);
}

START_TEST(the_figures_are_those_that_jemalloc_gives_the_agent)
{
    struct host host = start("", "jemalloc_heap");
    host_ask(&host, "plant");
    assert_all_agree(host.pid, describe_figures);
    int64_t reclaimable = figure(ask(host.pid, "native_stats"), "heap_reclaimable_bytes");
    ck_assert_int_gt(reclaimable, MIB);
    /* Few of those pages were written, which only a core cannot tell. */
    int64_t predicted = figure(ask(host.pid, "trim --dry-run"), "reclaimable_bytes");
    ck_assert_int_lt(predicted, reclaimable);
    ck_assert_int_eq(figure(ask_at_rest(outside(host.pid), "trim --dry-run"), "reclaimable_bytes"),
                     predicted);
    ck_assert_int_eq(
        figure(ask_once(core(core_by_gcore(host.pid)), "trim --dry-run"), "reclaimable_bytes"),
        reclaimable);
    host_ask(&host, "hook");
    assert_same(describe_figures(outside(host.pid)), describe_figures(agent(host.pid)));
    ck_assert_int_lt(figure(describe_figures(outside(host.pid)), "heap_reclaimable_bytes"),
                     reclaimable);
}

START_TEST(lost_blocks_are_found_without_an_agent_whatever_the_settings)
{
    static const char *const settings[] = {"",
                                           ",tcache:false",
                                           ",retain:false,narenas:1",
                                           ",dss:primary",
                                           ",metadata_thp:always,lg_tcache_max:19",
                                           ",lg_tcache_max:9",
                                           ",slab_sizes:32-128:3"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct host host = start(settings[i], "jemalloc_heap");
        assert_leaks(outside(host.pid), 0, 0);
        int64_t bytes = host_number(&host, "lose");
        assert_leaks(outside(host.pid), LOST, bytes);
        host_ask(&host, "plant");
        int64_t allocated = host_number(&host, "allocated");
        ck_assert_int_eq(figure(ask_at_rest(outside(host.pid), "malloc_info"), "in_use_bytes"),
                         allocated);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_background_thread_without_a_name_is_not_busy)
{
    struct host host = start(",background_thread:true", "jemalloc_heap");
    eventually(shell("grep -q jemalloc_bg_thd /proc/%d/task/*/comm", host.pid).status == 0);
    int64_t bytes = host_number(&host, "lose");
    assert_leaks(core_at_rest(host.pid), LOST, bytes);
}

START_TEST(a_busy_host_has_no_false_leak)
{
    struct host host = start(",background_thread:true", "jemalloc_heap");
    host_ask(&host, "churn");
    const char *rounds = getenv("JEMALLOC_ROUNDS");
    size_t noted = 0;
    for (int i = 0; i <= (rounds != NULL ? atoi(rounds) : 10); i++) {
        json_t *leaks =
            ask_once(i == 1 ? core(core_by_gcore(host.pid)) : outside(host.pid), "leaks");
        ck_assert_msg(figure(leaks, "leaked_blocks") == 0, "%s", shown(leaks));
        noted += is_busy(leaks);
    }
    ck_assert_uint_gt(noted, 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_stripped_program_with_jemalloc_inside_is_read)
{
    static const char *const links[] = {"", "-static", "-static-pie"};
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        build_doomed(text("%s " LIBRARIES "libjemalloc_pic.a", links[i]));
        struct host host = host_start("./host");
        assert_leaks(outside(host.pid), DOOMED_LOST, DOOMED_LOST * 3072L);
        json_t *histogram = ask_at_rest(core_at_rest(host.pid), "heap_histogram");
        ck_assert_int_eq(figure(named(histogram, "types", "malloc(2048)"), "blocks"), 50);
        json_t *allocator =
            json_object_get(ask_once(outside(host.pid), "malloc_info"), "allocator");
        assert_contains(json_get_text(allocator, "version"), "5.3.0-");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_core_without_the_library_is_not_taken_for_glibcs)
{
    cores_allow();
    ck_assert_int_eq(shell("cp %s libgone.so", library).status, 0);
    struct host host = host_start("LD_PRELOAD=./libgone.so " HOSTS "jemalloc_heap");
    int64_t bytes = host_number(&host, "lose");
    struct target taken = core_at_rest(host.pid);
    struct target dumped = core(core_by_kernel(&host));
    ck_assert_int_eq(unlink("libgone.so"), 0);
    assert_leaks(taken, LOST, bytes);
    assert_leaks(dumped, LOST, bytes);
}

static void assert_shows_both_heaps(struct target target)
{
    json_t *leaks = ask_once(target, "leaks");
    ck_assert_msg(strcmp(json_get_text(leaks, "coverage"), "complete") == 0, "%s", shown(leaks));
    ck_assert_str_eq(json_get_text(find_entry(leaks, "heaps", "allocator", "jemalloc"), "module"),
                     "host");
    ck_assert_ptr_nonnull(find_entry(leaks, "heaps", "allocator", "glibc"));
    ck_assert_int_eq(figure(leaks, "leaked_blocks"), DOOMED_LOST);
    ck_assert_int_eq(figure(leaks, "leaked_bytes"), DOOMED_LOST * 3072L);
    json_t *info = ask_once(target, "malloc_info");
    ck_assert_str_eq(json_get_text(json_object_get(info, "allocator"), "name"), "glibc");
    json_t *other = json_array_get(json_object_get(info, "other_allocators"), 0);
    ck_assert_str_eq(json_get_text(json_object_get(other, "allocator"), "name"), "jemalloc");
    ck_assert_int_gt(figure(other, "in_use_bytes"), 100 * 1024 + 50 * 2048 + 120008);
}

/* As in a Rust program: the program's own calls go to jemalloc, and the C library's to glibc. */
START_TEST(a_prefixed_jemalloc_beside_glibc_is_listed_with_it)
{
    static const char *const links[] = {"", "-static"};
    build_prefixed_jemalloc("_rjem_");
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        build_doomed(text("%s -Dmalloc=_rjem_malloc -Dmalloc_usable_size=_rjem_malloc_usable_size "
                          "prefixed.a",
                          links[i]));
        struct host host = host_start("./host");
        assert_shows_both_heaps(outside(host.pid));
        assert_shows_both_heaps(core(core_by_gcore(host.pid)));
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_heap_that_does_not_add_up_is_refused)
{
    struct host host = start("", "jemalloc_heap");
    host_ask(&host, "skew");
    assert_refuses(outside(host.pid), "leaks", "bytes as active, and the walk found");
    struct target taken = core(core_by_gcore(host.pid));
    assert_refuses(taken, "malloc_info", "bytes as active, and the walk found");
    ck_assert_uint_gt(json_array_size(json_object_get(ask_once(taken, "maps"), "regions")), 5);
}

START_TEST(redis_is_the_same_in_each_source)
{
    struct service redis = service_start_redis();
    ck_assert_int_eq(shell("redis-cli -s socket eval \"for i = 1, 10000 do "
                           "redis.call('setrange', 'key' .. i, 3000, 'x') end\" 0")
                         .status,
                     0);
    json_t *histogram = ask_at_rest(outside(redis.pid), "heap_histogram");
    ck_assert_int_ge(figure(named(histogram, "types", "malloc(3072)"), "blocks"), 10000);
    assert_leaks(outside(redis.pid), 0, 0);
    assert_all_agree(redis.pid, describe_lists);
    ck_assert_int_eq(shell("%s", redis.request).status, 0);
    service_stop(&redis);
}

int main(int argc, char **argv)
{
    library = argc > 1 ? argv[1] : library;
    return RUN_TESTS(a_known_graph_is_the_same_in_each_source,
                     the_figures_are_those_that_jemalloc_gives_the_agent,
                     lost_blocks_are_found_without_an_agent_whatever_the_settings,
                     a_background_thread_without_a_name_is_not_busy, a_busy_host_has_no_false_leak,
                     a_stripped_program_with_jemalloc_inside_is_read,
                     a_core_without_the_library_is_not_taken_for_glibcs,
                     a_prefixed_jemalloc_beside_glibc_is_listed_with_it,
                     a_heap_that_does_not_add_up_is_refused, redis_is_the_same_in_each_source);
}

/* trim --dry-run, native_stats and maps, against the kernel's figures. */
#include <stdlib.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/results.h"

/* Each block that is kept pins a page, so what a pattern leaves depends on their size. */
#define PAGE_SCALE (getpagesize() / 4096)

static int64_t anonymous_bytes(pid_t pid)
{
    return kernel_figure(pid, "smaps_rollup", "Anonymous");
}

/* Returns what the trim released. */
static int64_t check_prediction(pid_t pid)
{
    int64_t predicted = figure(ask(pid, "trim --dry-run"), "reclaimable_bytes");
    int64_t before = anonymous_bytes(pid);
    ask(pid, "trim");
    int64_t released = before - anonymous_bytes(pid);
    assert_near(predicted, released, max_u64(released * 3 / 100, MIB));
    ck_assert_int_le(figure(ask(pid, "trim --dry-run"), "reclaimable_bytes"), 64 * KIB);
    return released;
}

START_TEST(a_dry_run_predicts_the_trim_of_seeded_patterns_in_every_arena)
{
    /* The largest size and the share that is kept. Up to 120 bytes, all go to the fast bins. */
    static const int patterns[][2] = {{100, 400}, {1000, 50}, {4000, 2}, {4000, 8}, {100000, 3}};
    for (int seed = 0; seed < 5; seed++) {
        struct host host = host_start(HOSTS "faults");
        for (int arena = 0; arena < 3; arena++) {
            /* The last one outgrows its first 64 MiB. */
            host_number(&host, "%sscatter %d %d %d %d", arena > 0 ? "thread " : "",
                        arena == 2 && seed > 0 ? 70000000 : 15000000, patterns[seed][0],
                        patterns[seed][1] * PAGE_SCALE, 3 * seed + arena);
        }
        ck_assert_int_gt(check_prediction(host.pid), 3 * MIB);
        host_number(&host, "scatter 10000000 3000 20 %d", seed);
        check_prediction(host.pid);
        host_finish(&host);
    }
}
END_TEST

START_TEST(a_dry_run_counts_the_top_of_the_main_arena_only_and_releases_nothing)
{
    struct host host = host_start(HOSTS "faults");
    ask(host.pid, "trim");
    host_ask(&host, "thread burst 20971520");
    host_ask(&host, "burst 10485760");
    int64_t before = anonymous_bytes(host.pid);
    json_t *result = ask(host.pid, "trim --dry-run");
    ck_assert_int_ge(anonymous_bytes(host.pid), before - 256 * (int64_t)KIB);
    ck_assert_int_ge(figure(result, "free_bytes"), 30 * MIB);
    assert_near(check_prediction(host.pid), 10 * MIB, MIB);
}
END_TEST

static int64_t sum_of(const json_t *object)
{
    int64_t sum = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, key, value) {
        sum += json_integer_value(value);
    }
    return sum;
}

static void check_sums(pid_t pid, const json_t *result)
{
    ck_assert_int_eq(sum_of(json_object_get(result, "resident")), figure(result, "rss_bytes"));
    ck_assert_int_eq(sum_of(json_object_get(result, "heap_resident")),
                     part(result, "resident", "heap_bytes"));
    assert_near(figure(result, "rss_bytes"), kernel_figure(pid, "smaps_rollup", "Rss"), MIB / 2);
}

static void check_only_growth(const json_t *parts, const char *grown, int64_t bytes)
{
    ck_assert(grown == NULL || json_object_get(parts, grown) != NULL);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)parts, key, value) {
        int64_t expected = grown != NULL && strcmp(key, grown) == 0 ? bytes : 0;
        ck_assert_msg(llabs(json_integer_value(value) - expected) <= bytes / 20 * PAGE_SCALE,
                      "only %s should have grown, by %ld: %s", grown, bytes, shown(parts));
    }
}

START_TEST(each_part_of_rss_grows_alone_and_the_parts_add_up)
{
    static const char *const ways[][3] = {
        {"cache 40000 1000", "heap_bytes", "in_use_bytes"},
        {"thread cache 40000 1000", "heap_bytes", "in_use_bytes"},
        {"cache 40 1000000", "heap_bytes", "in_use_bytes"},
        {"interleave 350 120000", "heap_bytes", "reclaimable_bytes"},
        {"interleave 20000 2008", "heap_bytes", "pinned_bytes"},
        {"thread burst 30000000", "heap_bytes", "arena_tops_bytes"},
        {"stack 7000000", "stacks_bytes", NULL},
        {"thread stack 45000000", "stacks_bytes", NULL},
        {"file 45000000", "files_bytes", NULL},
        {"share 45000000", "shared_bytes", NULL},
        {"map 45000000", "anonymous_bytes", NULL},
        {"global 45000000", "anonymous_bytes", NULL},
    };
    for (size_t i = 0; i < sizeof ways / sizeof ways[0]; i++) {
        struct host host = host_start(PRELOAD HOSTS "faults");
        ask(host.pid, "native_stats");
        check_sums(host.pid, ask(host.pid, "native_stats --baseline"));
        int64_t bytes = host_number(&host, "%s", ways[i][0]);
        json_t *result = ask(host.pid, "native_stats --diff");
        check_sums(host.pid, result);
        json_t *diff = json_object_get(result, "diff");
        check_only_growth(json_object_get(diff, "resident"), ways[i][1], bytes);
        check_only_growth(json_object_get(diff, "heap_resident"), ways[i][2], bytes);
        host_finish(&host);
    }
}
END_TEST

START_TEST(a_diff_needs_a_baseline_keeps_it_and_shows_shrinking)
{
    struct host host = host_start(HOSTS "faults");
    struct outcome refusal = hpcmd("%d native_stats --diff", host.pid);
    ck_assert_int_eq(refusal.status, 1);
    assert_contains(refusal.err, "--baseline");
    host_ask(&host, "interleave 200 100000");
    ask(host.pid, "native_stats --baseline");
    int64_t released = figure(ask(host.pid, "trim"), "released_bytes");
    for (int i = 0; i < 2; i++) {
        assert_near(part(ask(host.pid, "native_stats --diff"), "diff", "rss_bytes"), -released,
                    MIB);
    }
    int mebibytes = (int)(200L * (100000 - getpagesize()) / (int64_t)MIB);
    ck_assert_int_eq(hpcmd("%d native_stats --diff | grep -E 'reclaimable.* -(%d|%d|%d)\\.. MiB'",
                           host.pid, mebibytes - 1, mebibytes, mebibytes + 1)
                         .status,
                     0);
}
END_TEST

START_TEST(under_another_allocator_the_heap_is_absent_and_the_parts_still_add_up)
{
    struct host host = host_start("LD_PRELOAD=libjemalloc.so.2 " HOSTS "faults");
    json_t *result = ask(host.pid, "native_stats");
    ck_assert_ptr_null(json_object_get(json_object_get(result, "resident"), "heap_bytes"));
    ck_assert_int_eq(sum_of(json_object_get(result, "resident")), figure(result, "rss_bytes"));
    assert_contains(shown(json_object_get(result, "notes")), "anonymous");
}
END_TEST

static int64_t rss_of(const json_t *result, const char *name)
{
    int64_t bytes = 0;
    size_t i = 0;
    json_t *region = NULL;
    json_array_foreach (json_object_get(result, "regions"), i, region) {
        bytes +=
            strstr(json_get_text(region, "name"), name) != NULL ? figure(region, "rss_bytes") : 0;
    }
    return bytes;
}

START_TEST(maps_names_each_region_with_what_is_resident_in_it)
{
    static const char *const ways[][2] = {{"cache 10000 1000", "arena 0"},
                                          {"thread cache 15000 1000", "arena 1"},
                                          {"thread cache 20000 1000", "arena 2"},
                                          {"cache 1 25000000", "mapped block"},
                                          {"map 30000000", "anonymous"},
                                          {"thread stack 35000000", "stack of thread \"worker\""},
                                          {"stack 5000000", "stack of thread \"faults\""},
                                          {"file 40000000", "/mapped.bin"}};
    struct host host = host_start(HOSTS "faults");
    int64_t bytes[8];
    for (size_t i = 0; i < 8; i++) {
        bytes[i] = host_number(&host, "%s", ways[i][0]);
    }
    json_t *result = ask(host.pid, "maps");
    for (size_t i = 0; i < 8; i++) {
        assert_near(rss_of(result, ways[i][1]), bytes[i], 2 * MIB);
    }
    ck_assert_int_gt(rss_of(result, "hpcmd's agent"), 0);
    ck_assert_int_eq(rss_of(result, ""), figure(result, "rss_bytes"));
    assert_near(rss_of(result, ""), kernel_figure(host.pid, "smaps_rollup", "Rss"), MIB);
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_dry_run_predicts_the_trim_of_seeded_patterns_in_every_arena,
                     a_dry_run_counts_the_top_of_the_main_arena_only_and_releases_nothing,
                     each_part_of_rss_grows_alone_and_the_parts_add_up,
                     a_diff_needs_a_baseline_keeps_it_and_shows_shrinking,
                     under_another_allocator_the_heap_is_absent_and_the_parts_still_add_up,
                     maps_names_each_region_with_what_is_resident_in_it);
}

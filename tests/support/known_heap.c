#include "tests/support/known_heap.h"

#include "common/units.h"
#include "tests/support/results.h"

static void expect(const json_t *result, const char *key, int64_t value)
{
    ck_assert_msg(figure(result, key) == value, "%s is %ld, not %ld: %.1500s", key,
                  figure(result, key), value, shown(result));
}

static void check_leaks(pid_t pid, const json_t *truth)
{
    json_t *leaks = ask(pid, "leaks");
    expect(leaks, "leaked_blocks", figure(truth, "lost_blocks"));
    expect(leaks, "leaked_bytes", figure(truth, "lost_bytes"));
}

void known_heap_check_blocks(const char *environment, const char *program)
{
    struct host host = host_start("%s %s", environment, program);
    json_t *before = ask(host.pid, "heap_histogram");
    json_t *truth = parse(host_ask(&host, "fill"));
    json_t *after = ask(host.pid, "heap_histogram");
    ck_assert_msg(json_object_get(after, "notes") == NULL, "%s",
                  shown(json_object_get(after, "notes")));
    expect(after, "blocks", figure(before, "blocks") + figure(truth, "blocks"));
    expect(after, "bytes", figure(before, "bytes") + figure(truth, "bytes"));
    check_leaks(host.pid, truth);
    ck_assert_int_eq(host_finish(&host), 0);
}

void known_heap_check_figures(const char *environment, const char *program, size_t arenas)
{
    struct host host = host_start("%s %s", environment, program);
    host_ask(&host, "fill");
    json_t *info = ask(host.pid, "malloc_info");
    json_t *truth = parse(host_ask(&host, ""));
    ck_assert_str_eq(json_get_text(json_object_get(info, "allocator"), "version"),
                     json_get_text(truth, "version"));
    expect(info, "in_use_bytes", figure(truth, "uordblks") + figure(truth, "hblkhd"));
    expect(info, "free_bytes", figure(truth, "fordblks"));
    expect(info, "system_bytes", figure(truth, "arena") + figure(truth, "hblkhd"));
    expect(info, "mapped_blocks", figure(truth, "hblks"));
    ck_assert_uint_eq(json_array_size(json_object_get(info, "arenas")), arenas);
    assert_contains(hpcmd("%d malloc_info --raw", host.pid).out,
                    text("<system type=\"current\" size=\"%ld\"/>", figure(truth, "arena")));
    check_leaks(host.pid, truth);
    ck_assert_int_eq(host_finish(&host), 0);
}

void known_heap_check_trim(const char *environment, const char *program)
{
    struct host host = host_start("%s %s", environment, program);
    host_ask(&host, "fill");
    int64_t predicted = figure(ask(host.pid, "trim --dry-run"), "reclaimable_bytes");
    int64_t resident = kernel_figure(host.pid, "smaps_rollup", "Anonymous");
    ask(host.pid, "trim");
    assert_near(predicted, resident - kernel_figure(host.pid, "smaps_rollup", "Anonymous"), MIB);
    ck_assert_int_gt(predicted, 3 * MIB);
    ck_assert_int_eq(host_finish(&host), 0);
}

void known_heap_check_mapped_count(const char *environment, const char *program)
{
    struct host host = host_start("%s %s", environment, program);
    host_ask(&host, "fill");
    json_t *truth = parse(host_ask(&host, "unmap"));
    expect(ask(host.pid, "malloc_info"), "mapped_blocks", figure(truth, "hblks"));
    check_leaks(host.pid, truth);
    ck_assert_int_eq(host_finish(&host), 0);
}

void known_heap_check_stacks(const char *environment, const char *program)
{
    struct host host = host_start("%s %s", environment, program);
    ask(host.pid, "profile_start --interval 0");
    json_t *truth = parse(host_ask(&host, "fill"));
    expect(ask(host.pid, "profile_dump out.folded"), "live_blocks", figure(truth, "blocks"));
    const char *stacks = shell("cat out.folded").out;
    assert_contains(stacks, ";main;fill;keep_tables");
    assert_contains(stacks, ";work;fill;keep_tables");
    json_t *worker = named(ask(host.pid, "threads"), "threads", "worker");
    ck_assert_msg(find_entry(worker, "frames", "function", "work") != NULL, "%s", shown(worker));
    ck_assert_int_eq(host_finish(&host), 0);
}

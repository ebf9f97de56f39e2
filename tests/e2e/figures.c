/* malloc_info, trim and native_stats against glibc's and the kernel's own figures. */
#include <stdlib.h>

#include "common/units.h"
#include "tests/support/harness.h"

static int64_t sum(const json_t *result, const char *list, const char *key)
{
    int64_t total = 0;
    const json_t *items = json_object_get(result, list);
    for (size_t i = 0; i < json_array_size(items); i++) {
        total += figure(json_array_get(items, i), key);
    }
    return total;
}

static int64_t in_use(const json_t *glibc)
{
    return figure(glibc, "uordblks") + figure(glibc, "hblkhd");
}

static int64_t from_xml(const char *path)
{
    struct outcome outcome = shell("xmllint --xpath 'string(%s)' info.xml", path);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    return strtoll(outcome.out, NULL, 10);
}

START_TEST(malloc_info_equals_mallinfo2)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    json_t *glibc = parse(host_ask(&host, "mix"));
    json_t *info = ask(host.pid, "malloc_info");
    ck_assert(figure(glibc, "fsmblks") > 0 && figure(glibc, "hblks") > 0);
    ck_assert_int_eq(figure(info, "in_use_bytes"), in_use(glibc));
    ck_assert_int_eq(figure(info, "free_bytes"), figure(glibc, "fordblks"));
    ck_assert_int_eq(figure(info, "system_bytes"),
                     figure(glibc, "arena") + figure(glibc, "hblkhd"));
    ck_assert_int_eq(figure(info, "mapped_blocks"), figure(glibc, "hblks"));
    ck_assert_int_eq(sum(info, "arenas", "system_bytes"), figure(glibc, "arena"));
    ck_assert_int_eq(sum(info, "arenas", "fast_bytes"), figure(glibc, "fsmblks"));
    /* glibc counts the top of each of the two arenas as a free chunk. */
    ck_assert_int_eq(sum(info, "free_by_size", "chunks") + 2,
                     figure(glibc, "ordblks") + figure(glibc, "smblks"));
    ck_assert_int_eq(sum(info, "free_by_size", "bytes") + sum(info, "arenas", "top_bytes"),
                     figure(glibc, "fordblks"));
    json_t *allocator = json_object_get(info, "allocator");
    ck_assert_str_eq(
        text("%s %s\n", json_get_text(allocator, "name"), json_get_text(allocator, "version")),
        shell("echo ${OTHER_LIBC_NAME:-$(getconf GNU_LIBC_VERSION)}").out);
    assert_contains(hpcmd("%d malloc_info", host.pid).out, units_bytes(in_use(glibc)).text);
}
END_TEST

START_TEST(raw_is_the_xml_of_glibc)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    json_t *glibc = parse(host_ask(&host, "mix"));
    ck_assert_int_eq(hpcmd("%d malloc_info --raw >info.xml", host.pid).status, 0);
    ck_assert_int_eq(from_xml("count(/malloc/heap)"), 2);
    ck_assert_int_eq(from_xml("/malloc/system[@type=\"current\"]/@size"), figure(glibc, "arena"));
    ck_assert_int_eq(from_xml("/malloc/total[@type=\"mmap\"]/@size"), figure(glibc, "hblkhd"));
}
END_TEST

START_TEST(commands_add_no_arena_and_no_bytes_to_the_host)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    const char *before = host_ask(&host, "grow 100 100");
    static const char *const commands[] = {"malloc_info", "malloc_info --raw", "native_stats",
                                           "heap_dump /dev/null --contents"};
    for (size_t i = 0; i < 40; i++) {
        ask(host.pid, "%s", commands[i % 4]);
    }
    ck_assert_str_eq(host_ask(&host, ""), before);
    ask(host.pid, "trim");
    ck_assert_int_eq(in_use(parse(host_ask(&host, ""))), in_use(parse(before)));
    hpcmd("%d malloc_info --raw >info.xml", host.pid);
    ck_assert_int_eq(from_xml("count(/malloc/heap)"), 1);

    struct host bare = host_start(HOSTS "figures");
    assert_near(in_use(parse(before)), in_use(parse(host_ask(&bare, "grow 100 100"))), 2 * KIB);
}
END_TEST

START_TEST(trim_reports_what_the_kernel_took_back)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    host_ask(&host, "grow 4000 20000");
    host_ask(&host, "thin");
    int64_t before = kernel_figure(host.pid, "smaps_rollup", "Rss");
    json_t *result = ask(host.pid, "trim");
    int64_t after = kernel_figure(host.pid, "smaps_rollup", "Rss");
    /* 500 holes, each less what it shares of a page at either end. */
    ck_assert_int_gt(before - after, 500 * (7 * 20000L - 3L * getpagesize()));
    assert_near(figure(result, "rss_before_bytes"), before, 2 * MIB);
    assert_near(figure(result, "rss_after_bytes"), after, 2 * MIB);
    assert_near(figure(result, "released_bytes"), before - after, 2 * MIB);
    ck_assert(json_number_value(json_object_get(result, "duration_ms")) > 0);
    ck_assert_int_lt(figure(ask(host.pid, "trim"), "released_bytes"), MIB);
}
END_TEST

START_TEST(native_stats_agrees_with_the_kernel)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    host_ask(&host, "grow 80 1000000");
    json_t *glibc = parse(host_ask(&host, "thin"));
    json_t *stats = ask(host.pid, "native_stats");
    ck_assert_int_eq(figure(stats, "heap_in_use_bytes"), in_use(glibc));
    assert_near(figure(stats, "rss_bytes"), kernel_figure(host.pid, "smaps_rollup", "Rss"), MIB);
    assert_near(figure(stats, "pss_bytes"), kernel_figure(host.pid, "smaps_rollup", "Pss"), MIB);
    assert_near(figure(stats, "peak_rss_bytes"), kernel_figure(host.pid, "status", "VmHWM"), MIB);
    ck_assert_int_gt(figure(stats, "peak_rss_bytes"), figure(stats, "rss_bytes") + 60 * MIB);
    ck_assert_int_eq(figure(stats, "swap_bytes"), kernel_figure(host.pid, "status", "VmSwap"));
    ck_assert_int_eq(figure(stats, "threads"), kernel_figure(host.pid, "status", "Threads"));
    assert_near(figure(stats, "minor_faults"),
                strtoll(shell("cut -d' ' -f10 /proc/%d/stat", host.pid).out, NULL, 10), 100);
}
END_TEST

int main(void)
{
    return RUN_TESTS(malloc_info_equals_mallinfo2, raw_is_the_xml_of_glibc,
                     commands_add_no_arena_and_no_bytes_to_the_host,
                     trim_reports_what_the_kernel_took_back, native_stats_agrees_with_the_kernel);
}

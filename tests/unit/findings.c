/* Verdicts on figures that are hard to bring about in a process. */
#include "cli/diagnose/findings.h"

#include "tests/support/results.h"

#define NO_LEAKS "{'leaks': {'leaked_bytes': 0}, 'owners': []}"

/* Of a healthy process of 100 MB, but for `changes`. */
static json_t *verdict_on(const char *changes)
{
    json_t *stats = parse_quoted("{'rss_bytes': 100000000, 'coverage': 'complete', "
                                 "'resident': {'heap_bytes': 1000}, 'heap_resident': {}}");
    json_object_update_recursive(stats, parse_quoted(changes));
    if (json_is_null(json_object_get(stats, "heap_resident"))) {
        json_object_del(stats, "heap_resident");
    }
    ck_assert(findings_put(stats, parse_quoted(NO_LEAKS), 1, &(struct error){0}));
    return json_object_get(stats, "findings");
}

static json_t *only_finding(const char *changes, const char *kind, int64_t bytes)
{
    json_t *findings = verdict_on(changes);
    ck_assert_msg(json_array_size(findings) == 1, "%s", shown(findings));
    ck_assert_str_eq(json_get_text(json_array_get(findings, 0), "kind"), kind);
    ck_assert_int_eq(figure(json_array_get(findings, 0), "bytes"), bytes);
    return json_array_get(findings, 0);
}

START_TEST(only_what_was_seen_whole_is_healthy)
{
    only_finding("{}", "healthy", 0);
    ck_assert_int_eq(json_array_size(verdict_on("{'coverage': 'partial'}")), 0);
    ck_assert_int_eq(json_array_size(verdict_on("{'heap_resident': null}")), 0);
}
END_TEST

START_TEST(huge_pages_and_locked_free_pages_are_findings)
{
    only_finding("{'hugetlb_bytes': 500000000}", "hugetlb", 500000000);
    only_finding("{'heap_resident': {'locked_bytes': 50000000}}", "locked", 50000000);
}
END_TEST

START_TEST(a_heap_that_was_not_listed_is_named)
{
    json_t *finding =
        only_finding("{'coverage': 'partial', 'resident': {'anonymous_bytes': 90000000}, "
                     "'unlisted_heaps': [{'allocator': 'jemalloc', 'module': '/bin/valkey'}]}",
                     "outside_heap", 90000000);
    assert_contains(json_get_text(finding, "summary"), "jemalloc in valkey");
}
END_TEST

#define TWO_HEAPS                                                                                  \
    "'heaps': [{'allocator': 'glibc', 'bytes': 1000}, {'allocator': 'jemalloc', "                  \
    "'bytes': 50000000}], "

START_TEST(a_second_listed_heap_is_not_counted_as_memory_outside)
{
    only_finding("{" TWO_HEAPS "'unexamined_bytes': 0, 'resident': {'anonymous_bytes': 50000000}}",
                 "healthy", 0);
    only_finding("{" TWO_HEAPS "'unexamined_bytes': 40000000, "
                 "'resident': {'anonymous_bytes': 90000000}}",
                 "outside_heap", 40000000);
    json_t *finding =
        only_finding("{" TWO_HEAPS "'unexamined_bytes': 0, 'other_heaps_resident_bytes': 90000000}",
                     "free", 40000000);
    assert_contains(json_get_text(finding, "summary"), "pages of jemalloc");
    only_finding("{" TWO_HEAPS "'unexamined_bytes': 0, 'resident': {'anonymous_bytes': 90000000}, "
                 "'other_heaps_resident_bytes': 90000000, "
                 "'other_allocators': [{'heap_reclaimable_bytes': 40000000}]}",
                 "reclaimable", 40000000);
}
END_TEST

START_TEST(a_figure_beyond_its_whole_is_not_cut_to_fit)
{
    json_t *finding = only_finding(
        "{'heap_reclaimable_bytes': 300000000, 'resident': {'anonymous_bytes': 90000000}}",
        "reclaimable", 300000000);
    assert_contains(json_get_text(finding, "summary"), "own count; not all of it is resident");
    only_finding("{'arenas': 9, 'secondary_reclaimable_bytes': 80000000, "
                 "'heap_resident': {'reclaimable_bytes': 50000000}}",
                 "reclaimable", 50000000);
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        a_second_listed_heap_is_not_counted_as_memory_outside, only_what_was_seen_whole_is_healthy,
        huge_pages_and_locked_free_pages_are_findings, a_heap_that_was_not_listed_is_named,
        a_figure_beyond_its_whole_is_not_cut_to_fit);
}

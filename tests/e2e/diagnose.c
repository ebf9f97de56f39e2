/* Every host here is attached by the command itself. */
/* also: sanitized */
#include <sys/prctl.h>

#include "common/units.h"
#include "tests/support/allocators.h"

static json_t *only_finding(pid_t pid, const char *kind)
{
    json_t *findings = json_object_get(ask(pid, "diagnose"), "findings");
    json_t *first = json_array_get(findings, 0);
    ck_assert_msg(json_array_size(findings) == 1 && strcmp(json_get_text(first, "kind"), kind) == 0,
                  "expected only %s: %s", kind, shown(findings));
    return first;
}

START_TEST(a_host_without_a_fault_is_healthy)
{
    struct host host = host_start(HOSTS "faults");
    host_ask(&host, "cache 2000 1000");
    host_ask(&host, "thread scatter 1000000 500 3 1");
    assert_contains(json_get_text(only_finding(host.pid, "healthy"), "summary"),
                    "nothing has leaked");
    host_ask(&host, "leak 100 104");
    assert_contains(json_get_text(only_finding(host.pid, "healthy"), "summary"), "KiB has leaked");
}
END_TEST

START_TEST(a_leak_is_found_with_its_size)
{
    struct host host = host_start(HOSTS "faults");
    int64_t bytes = host_number(&host, "leak 20000 1000");
    json_t *finding = only_finding(host.pid, "leak");
    /* A register or the stack may still have the last one. */
    assert_near(figure(finding, "bytes"), bytes, 2000);
    assert_contains(json_get_text(finding, "summary"), "malloc(1000)");
    assert_contains(json_get_text(finding, "advice"), text("hpcmd %d leaks", host.pid));
}
END_TEST

START_TEST(a_cache_in_a_c_global_is_named)
{
    struct host host = host_start(HOSTS "faults");
    int64_t bytes = host_number(&host, "cache 20000 1000");
    json_t *finding = only_finding(host.pid, "holder");
    ck_assert_str_eq(json_get_text(finding, "name"), "session_cache");
    ck_assert_int_eq(figure(finding, "bytes"), bytes);
    assert_contains(json_get_text(finding, "summary"),
                    "linked list of 20,000 nodes of 1,000 bytes");
}
END_TEST

START_TEST(a_holder_says_when_it_is_shared_or_not_resident)
{
    struct host host = host_start(HOSTS "faults");
    host_ask(&host, "reserve 500000000");
    json_t *finding = only_finding(host.pid, "holder");
    assert_contains(json_get_text(finding, "path"), "session_cache");
    assert_contains(json_get_text(finding, "summary"), "476.8 MiB is allocated, but at most ");
    ck_assert_int_le(figure(finding, "resident_at_most_bytes"),
                     kernel_figure(host.pid, "status", "VmRSS"));
    host_ask(&host, "alias");
    assert_contains(json_get_text(only_finding(host.pid, "holder"), "summary"),
                    "other roots reach all of it too");
}
END_TEST

START_TEST(holders_that_exceed_what_is_resident_only_together_say_so)
{
    struct host host = host_start(HOSTS "faults");
    int64_t bytes = host_number(&host, "cache 20000 1000");
    ck_assert_ptr_null(strstr(notes_of(ask(host.pid, "diagnose")), "is resident"));
    bytes += host_number(&host, "spare 15000000");
    assert_contains(
        notes_of(ask(host.pid, "diagnose")),
        text("the holders have %.1f MiB allocated together, but at most 19.", (double)bytes / MIB));
}
END_TEST

START_TEST(a_cache_in_an_unordered_map_is_named_with_its_type)
{
    struct host host = host_start(HOSTS "sessions");
    int64_t bytes = host_number(&host, "sessions 20000");
    json_t *finding = only_finding(host.pid, "holder");
    ck_assert_str_eq(json_get_text(finding, "name"), "session_map");
    assert_near(figure(finding, "bytes"), bytes, 8 * KIB);
    assert_contains(json_get_text(finding, "summary"), "shop::Session");
}
END_TEST

START_TEST(reclaimable_is_what_the_advised_trim_releases)
{
    struct host host = host_start(HOSTS "faults");
    host_ask(&host, "interleave 400 100000");
    json_t *finding = only_finding(host.pid, "reclaimable");
    assert_contains(json_get_text(finding, "advice"), text("hpcmd %d trim", host.pid));
    assert_near(figure(finding, "bytes"), figure(ask(host.pid, "trim"), "released_bytes"), MIB);
    only_finding(host.pid, "healthy");
}
END_TEST

START_TEST(fragmentation_names_the_survivors)
{
    struct host host = host_start(HOSTS "faults");
    host_ask(&host, "cache 20000 100");
    int64_t bytes = host_number(&host, "interleave 15000 2008");
    json_t *finding = only_finding(host.pid, "fragmentation");
    assert_near(figure(finding, "bytes"), bytes, MIB / 2);
    json_t *worst = json_array_get(json_object_get(finding, "survivors"), 0);
    ck_assert_str_eq(json_get_text(worst, "name"), "malloc(40)");
    assert_near(figure(worst, "blocks"), 15000, 20);
    assert_near(figure(worst, "pinned_bytes"), bytes, MIB / 2);
    assert_contains(json_get_text(finding, "summary"), "malloc(40)");
    ck_assert_int_lt(figure(ask(host.pid, "trim"), "released_bytes"), MIB);
}
END_TEST

static struct host run_on_ten_threads(const char *environment, const char *way)
{
    struct host host = host_start("%s " HOSTS "faults", environment);
    for (int i = 0; i < 10; i++) {
        host_ask(&host, text("thread %s", way));
    }
    return host;
}

START_TEST(the_tops_of_many_arenas_are_found_and_the_advice_works)
{
    struct host host = run_on_ten_threads("MALLOC_ARENA_MAX=16", "burst 3145728");
    json_t *finding = only_finding(host.pid, "arenas");
    assert_near(figure(finding, "bytes"), 30 * MIB, MIB);
    ck_assert_int_lt(figure(ask(host.pid, "trim"), "released_bytes"), MIB);
    static const char *const cures[] = {"MALLOC_ARENA_MAX=2", "MALLOC_TRIM_THRESHOLD_=131072"};
    for (size_t i = 0; i < 2; i++) {
        assert_contains(json_get_text(finding, "advice"), cures[i]);
        only_finding(run_on_ten_threads(cures[i], "burst 3145728").pid, "healthy");
    }
}
END_TEST

START_TEST(free_pages_in_many_arenas_are_counted_once)
{
    struct host host = run_on_ten_threads("MALLOC_ARENA_MAX=16", "interleave 40 100000");
    json_t *finding = only_finding(host.pid, "arenas");
    assert_near(figure(finding, "bytes"), figure(ask(host.pid, "trim"), "released_bytes"), MIB);
}
END_TEST

START_TEST(growth_outside_malloc_is_found)
{
    static const char *const ways[][2] = {{"map", "mappings"},
                                          {"global", "globals"},
                                          {"share", "shared memory"},
                                          {"thread stack", "stacks"}};
    /* The hosts inherit this. A huge page has 32 MiB where a page has 16 KiB. */
    ck_assert_int_eq(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
    for (size_t i = 0; i < 4; i++) {
        struct host host = host_start(HOSTS "faults");
        int64_t bytes = host_number(&host, "%s 20000000", ways[i][0]);
        json_t *finding = only_finding(host.pid, "outside_heap");
        assert_near(figure(finding, "bytes"), bytes, 3 * MIB);
        assert_contains(json_get_text(finding, "summary"), ways[i][1]);
        host_finish(&host);
    }
}
END_TEST

START_TEST(four_faults_come_largest_first_on_one_screen)
{
    struct host host = host_start(HOSTS "faults");
    host_ask(&host, "leak 5000 1000");
    host_ask(&host, "cache 30000 1000");
    host_ask(&host, "interleave 7000 2008");
    host_ask(&host, "map 20000000");
    struct outcome outcome = hpcmd("%d diagnose | tee screen", host.pid);
    ck_assert_str_eq(shell("grep -oP 'iB  \\K[a-z_]+:' screen | tr -d '\\n'").out,
                     "holder:outside_heap:fragmentation:leak:");
    assert_contains(outcome.out, "28.6 MiB  holder: session_cache\n");
    ck_assert_str_eq(shell("awk 'NR > 24 || length > 79' screen").out, "");
}
END_TEST

START_TEST(a_heap_that_cannot_be_read_is_never_healthy)
{
    struct host host = host_start("LD_PRELOAD=" HOSTS "bump_tcmalloc " HOSTS "faults");
    json_t *result = ask(host.pid, "diagnose");
    ck_assert_msg(find_entry(result, "findings", "kind", "healthy") == NULL, "%s", shown(result));
    assert_contains(shown(json_object_get(result, "notes")), "were not looked for");
    assert_contains(hpcmd("%d diagnose", host.pid).out, "No verdict");
}
END_TEST

START_TEST(a_refused_snapshot_is_never_healthy_and_leaves_the_other_findings)
{
    /* A user who may have no more processes; the agent's thread is there by then. */
    struct host host = host_start(
        "setpriv --reuid 61234 --regid 61234 --clear-groups env LD_PRELOAD=/proc/self/fd/8 "
        "/proc/self/fd/9 8<" AGENT " 9<" HOSTS "faults");
    only_finding(host.pid, "healthy");
    ck_assert_int_eq(
        shell("setpriv --reuid 61234 --regid 61234 --clear-groups prlimit --pid %d --nproc=1",
              host.pid)
            .status,
        0);
    json_t *result = ask(host.pid, "diagnose");
    ck_assert_int_eq(json_array_size(json_object_get(result, "findings")), 0);
    assert_contains(shown(json_object_get(result, "notes")), "cannot take a snapshot");
    host_ask(&host, "interleave 400 100000");
    only_finding(host.pid, "reclaimable");
}
END_TEST

START_TEST(a_second_allocator_is_named_and_its_memory_is_not_examined)
{
    struct host host =
        host_start("/usr/bin/python3 -c 'import ctypes, sys\n"
                   "library = ctypes.CDLL(\"" BUMP_TCMALLOC "\")\n"
                   "library.malloc.restype = ctypes.c_void_p\n"
                   "for i in range(1000): ctypes.memset(library.malloc(50000), 1, 50000)\n"
                   "print(\"ready\", flush=True); sys.stdin.read()'");
    json_t *result = ask(host.pid, "diagnose");
    ck_assert_str_eq(json_get_text(result, "coverage"), "partial");
    assert_near(figure(result, "unexamined_bytes"), 55000000, 8000000);
    ck_assert_ptr_nonnull(find_entry(result, "heaps", "allocator", "glibc"));
    ck_assert_ptr_nonnull(find_entry(result, "unlisted_heaps", "allocator", "tcmalloc"));
    assert_contains(shown(find_entry(result, "findings", "kind", "outside_heap")), "tcmalloc");
    const char *const commands[] = {"leaks", "holders", "heap_histogram", "heap_dump /dev/null"};
    for (size_t i = 0; i < 4; i++) {
        assert_contains(hpcmd("%d %s", host.pid, commands[i]).out,
                        "outside the heap, with the blocks of tcmalloc");
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        a_second_allocator_is_named_and_its_memory_is_not_examined,
        a_host_without_a_fault_is_healthy, a_leak_is_found_with_its_size,
        a_cache_in_a_c_global_is_named, a_holder_says_when_it_is_shared_or_not_resident,
        holders_that_exceed_what_is_resident_only_together_say_so,
        a_cache_in_an_unordered_map_is_named_with_its_type,
        reclaimable_is_what_the_advised_trim_releases, fragmentation_names_the_survivors,
        the_tops_of_many_arenas_are_found_and_the_advice_works,
        free_pages_in_many_arenas_are_counted_once, growth_outside_malloc_is_found,
        four_faults_come_largest_first_on_one_screen, a_heap_that_cannot_be_read_is_never_healthy,
        a_refused_snapshot_is_never_healthy_and_leaves_the_other_findings);
}

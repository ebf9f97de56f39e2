/* The main commands on another glibc. It runs under tests/libcs/run-on. */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/attaching.h"
#include "tests/support/known_heap.h"
#include "tests/support/profiling.h"

static const char *folder;

static const char *program(void)
{
    return HOSTS "known_heap";
}

START_TEST(the_host_runs_on_the_other_libc)
{
    struct host host = host_start("%s", program());
    assert_contains(shell("cat /proc/%d/maps", host.pid).out, text("%s/libc.so.6", folder));
}
END_TEST

START_TEST(blocks_and_leaks_are_those_that_the_host_made)
{
    known_heap_check_blocks("", program());
}
END_TEST

START_TEST(figures_equal_mallinfo2_and_a_dry_run_predicts_the_trim)
{
    known_heap_check_figures("", program(), 2);
    known_heap_check_trim("", program());
}
END_TEST

START_TEST(the_profiler_and_threads_see_whole_stacks)
{
    known_heap_check_stacks("", program());
}
END_TEST

/* Before 2.35, the unwinder needs that lock to find a module. */
START_TEST(a_stack_that_was_first_seen_under_the_loaders_lock_is_whole_later)
{
    static const char *const steps[] = {"list", "allocate 1001", "release", "allocate 1000000"};
    struct host host = host_start(HOSTS "obstinate");
    ask(host.pid, "profile_start --interval 0");
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        ck_assert_str_eq(host_ask(&host, steps[i]), "0");
    }
    const json_t *site = json_array_get(json_object_get(ask(host.pid, "profile_dump"), "sites"), 0);
    assert_near(figure(site, "live_bytes"), 1000000, 1001);
    assert_contains(shown(site), "\"main\"");
    assert_contains(shown(site), "\"_start\"");
}
END_TEST

START_TEST(one_arena_and_no_cache_change_nothing)
{
    const char *tunables = "MALLOC_ARENA_MAX=1 GLIBC_TUNABLES=glibc.malloc.tcache_count=0";
    known_heap_check_blocks(tunables, program());
    known_heap_check_figures(tunables, program(), 1);
}
END_TEST

/* Before 2.42, glibc ignores so high a limit. */
START_TEST(large_blocks_in_the_cache_are_free)
{
    known_heap_check_blocks("GLIBC_TUNABLES=glibc.malloc.tcache_max=120000", program());
}
END_TEST

START_TEST(huge_pages_change_no_block)
{
    known_heap_check_blocks("GLIBC_TUNABLES=glibc.malloc.hugetlb=1", program());
    known_heap_check_blocks("GLIBC_TUNABLES=glibc.malloc.hugetlb=2", program());
}
END_TEST

START_TEST(named_mappings_and_a_low_limit_of_mapped_blocks_change_nothing)
{
    known_heap_check_blocks("GLIBC_TUNABLES=glibc.mem.decorate_maps=1", program());
    known_heap_check_mapped_count("", program());
    known_heap_check_mapped_count("MALLOC_MMAP_MAX_=12", program());
}
END_TEST

/* Before 2.19, threads lose each other's changes to glibc's totals. */
START_TEST(mapped_blocks_are_counted_right_after_threads_have_raced)
{
    struct host host = host_start(HOSTS "fragmented");
    for (int i = 0; i < 3; i++) {
        host_ask(&host, text("map %d", (1 << 20) - 4096));
    }
    host_ask(&host, "stop");
    json_t *info = ask(host.pid, "malloc_info");
    ck_assert_int_eq(figure(info, "mapped_blocks"), 3);
    ck_assert_int_eq(figure(info, "mapped_bytes"), 3 * MIB);
    assert_near(figure(ask(host.pid, "heap_histogram"), "bytes"), 3 * MIB, 64 * KIB);
}
END_TEST

static bool is_split(void)
{
    return shell("nm -D %s/libc.so.6 | grep -q ' dlopen@'", folder).status != 0;
}

static bool has_libpthread(pid_t pid)
{
    return shell("grep -q libpthread /proc/%d/maps", pid).status == 0;
}

START_TEST(libpthread_is_loaded_only_where_the_agent_needs_it)
{
    struct host host = host_start(HOSTS "idle");
    ck_assert(!has_libpthread(host.pid));
    attaching_succeeds(HPCMD, host.pid);
    ck_assert_int_eq(has_libpthread(host.pid), is_split());
    attaching_run_every_command(host.pid, true);
    ck_assert_int_eq(host_finish(&host), 0);
}

/* With libpthread loaded behind its back, the host's unlock would fail with EPERM. */
START_TEST(a_mutex_that_was_locked_without_libpthread_stays_usable)
{
    struct host host = host_start(HOSTS "stand_ins");
    if (is_split()) {
        attaching_is_refused(HPCMD, host.pid, "", "functions that stand_ins calls", "hpcmd run");
    } else {
        attaching_succeeds(HPCMD, host.pid);
    }
    ck_assert_str_eq(host_ask(&host, ""), "0");
    host = host_start(HPCMD " run " HOSTS "stand_ins");
    ask(host.pid, "malloc_info --no-attach");
    ck_assert_str_eq(host_ask(&host, ""), "0");
}

START_TEST(an_upgrade_of_glibc_brings_no_part_of_another_build_into_the_host)
{
    ck_assert_int_eq(shell("cp %s/lib[cdp]*.so.? .", folder).status, 0);
    profiling_build("idle.c", "idle", "-Wl,-rpath,$PWD");
    struct host host = host_start("./idle");
    ck_assert_int_eq(shell("cp libc.so.6 new && mv new libc.so.6").status, 0);
    if (is_split()) {
        attaching_is_refused(HPCMD, host.pid, "", "has been replaced", "restart");
    } else {
        attaching_succeeds(HPCMD, host.pid);
    }
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    folder = getenv("OTHER_LIBC");
    if (folder == NULL) {
        fputs("run this through: make test-libcs\n", stderr);
        return 2;
    }

    return RUN_TESTS(
        the_host_runs_on_the_other_libc, libpthread_is_loaded_only_where_the_agent_needs_it,
        a_mutex_that_was_locked_without_libpthread_stays_usable,
        an_upgrade_of_glibc_brings_no_part_of_another_build_into_the_host,
        blocks_and_leaks_are_those_that_the_host_made,
        figures_equal_mallinfo2_and_a_dry_run_predicts_the_trim,
        the_profiler_and_threads_see_whole_stacks,
        a_stack_that_was_first_seen_under_the_loaders_lock_is_whole_later,
        one_arena_and_no_cache_change_nothing, large_blocks_in_the_cache_are_free,
        huge_pages_change_no_block, mapped_blocks_are_counted_right_after_threads_have_raced,
        named_mappings_and_a_low_limit_of_mapped_blocks_change_nothing);
}

/* The main commands on another glibc. It runs under tests/libcs/run-on. */
#include <stdlib.h>

#include "tests/support/known_heap.h"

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

int main(void)
{
    folder = getenv("OTHER_LIBC");
    if (folder == NULL) {
        fputs("run this through: make test-libcs\n", stderr);
        return 2;
    }

    return RUN_TESTS(the_host_runs_on_the_other_libc, blocks_and_leaks_are_those_that_the_host_made,
                     figures_equal_mallinfo2_and_a_dry_run_predicts_the_trim,
                     the_profiler_and_threads_see_whole_stacks,
                     one_arena_and_no_cache_change_nothing, large_blocks_in_the_cache_are_free,
                     huge_pages_change_no_block,
                     named_mappings_and_a_low_limit_of_mapped_blocks_change_nothing);
}

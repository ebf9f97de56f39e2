/* The figures stay true under the settings that operators give glibc's malloc. */
#include "tests/support/known_heap.h"

static void check(const char *environment, size_t arenas)
{
    known_heap_check_blocks(environment, HOSTS "known_heap");
    known_heap_check_figures(environment, HOSTS "known_heap", arenas);
}

START_TEST(figures_are_true_with_one_arena)
{
    check("MALLOC_ARENA_MAX=1", 1);
    known_heap_check_trim("MALLOC_ARENA_MAX=1", HOSTS "known_heap");
}
END_TEST

START_TEST(figures_are_true_without_the_thread_cache)
{
    check("GLIBC_TUNABLES=glibc.malloc.tcache_count=0", 2);
    known_heap_check_trim("GLIBC_TUNABLES=glibc.malloc.tcache_count=0", HOSTS "known_heap");
}
END_TEST

START_TEST(figures_are_true_with_transparent_huge_pages)
{
    check("GLIBC_TUNABLES=glibc.malloc.hugetlb=1", 2);
}
END_TEST

/* Even with none reserved, the main arena leaves the program break. */
START_TEST(figures_are_true_when_reserved_huge_pages_are_asked_for)
{
    check("GLIBC_TUNABLES=glibc.malloc.hugetlb=2", 2);
}
END_TEST

/* Small counts in glibc's parameters must not be taken for those of an older layout. */
START_TEST(figures_are_true_under_a_low_limit_of_mapped_blocks)
{
    known_heap_check_mapped_count("MALLOC_MMAP_MAX_=12", HOSTS "known_heap");
}
END_TEST

int main(void)
{
    return RUN_TESTS(figures_are_true_with_one_arena, figures_are_true_without_the_thread_cache,
                     figures_are_true_with_transparent_huge_pages,
                     figures_are_true_when_reserved_huge_pages_are_asked_for,
                     figures_are_true_under_a_low_limit_of_mapped_blocks);
}

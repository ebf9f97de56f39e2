/* Heaps whose free lists are too long for one hold of a lock. tests/bench/stall.py has the times.
 */
#include "common/array.h"
#include "common/units.h"
#include "tests/support/results.h"

/* As in hosts/fragmented.c: small bins, fast bins, all sizes, and chunks of many megabytes. */
static const char *const patterns[] = {"100000 200 200 1", "600000 24 120 3000", "25000 24 9000 3",
                                       "2000 60000 60000 500"};

static int64_t anonymous_bytes(pid_t pid)
{
    return kernel_figure(pid, "smaps_rollup", "Anonymous");
}

static struct host start(const char *pattern)
{
    struct host host = host_start(PRELOAD HOSTS "fragmented");
    host_number(&host, "holes %s", pattern);
    return host;
}

static void check_figures(struct host *host)
{
    json_t *info = ask(host->pid, "malloc_info");
    const json_t *arena = json_array_get(json_object_get(info, "arenas"), 0);
    ck_assert_int_eq(figure(info, "free_bytes"), host_number(host, "mallinfo 0"));
    ck_assert_int_eq(figure(arena, "fast_bytes"), host_number(host, "mallinfo 1"));
    ck_assert_int_eq(figure(arena, "free_chunks"), host_number(host, "mallinfo 2"));
    ck_assert_ptr_null(json_object_get(info, "notes"));
}

START_TEST(figures_that_are_read_in_slices_equal_glibcs_own)
{
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        struct host host = start(patterns[i]);
        check_figures(&host);
        int64_t free_bytes = host_number(&host, "mallinfo 0");
        ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "heap_free_bytes"), free_bytes);
        eventually(json_get_figure(ask(host.pid, "sample"), "heap_free_bytes") ==
                   (uint64_t)free_bytes);
        host_finish(&host);
    }
}
END_TEST

/* Each wait of the host's is ended by a turn at the lock, where one long hold would make one. */
START_TEST(a_thread_that_allocates_gets_many_turns_during_each_command)
{
    static const char *const commands[] = {"malloc_info", "native_stats",   "maps", "sample",
                                           "metrics",     "trim --dry-run", "trim"};
    struct host host = start("1000000 24 120 300");
    host_number(&host, "knock 0");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int64_t before = host_number(&host, "waits");
        ck_assert_int_eq(hpcmd("%d %s --timeout 100s", host.pid, commands[i]).status, 0);
        int64_t turns = host_number(&host, "waits") - before;
        ck_assert_msg(turns >= 10, "%s gave the host %ld turns", commands[i], turns);
    }
}
END_TEST

/* Each of the host's calls moves 10,000 chunks from the unsorted bin to the others. */
START_TEST(chunks_that_move_to_other_lists_meanwhile_count_once)
{
    static const char *const moving[] = {"500000 200 200 1", "100000 200 1500 1"};
    for (size_t i = 0; i < COUNT_OF(moving); i++) {
        struct host host = start(moving[i]);
        int64_t free_bytes = host_number(&host, "mallinfo 0");
        host_number(&host, "knock 5000");
        assert_near(figure(ask(host.pid, "malloc_info"), "free_bytes"), free_bytes, 64 * KIB);
        host_finish(&host);
    }
}
END_TEST

START_TEST(the_jobs_finish_a_long_reading_in_steps)
{
    struct host host = start("700000 24 120 3000");
    int64_t free_bytes = host_number(&host, "mallinfo 0");
    ask(host.pid, "set timeline=1h");
    eventually(figure(json_object_get(ask(host.pid, "set"), "counters"), "samples") == 2);
    const json_t *samples = json_object_get(ask(host.pid, "timeline"), "samples");
    ck_assert_int_eq(
        json_integer_value(json_array_get(json_object_get(samples, "heap_free_bytes"), 1)),
        free_bytes);
    int64_t before = anonymous_bytes(host.pid);
    ask(host.pid, "set trim_interval=10ms");
    eventually(figure(json_object_get(ask(host.pid, "set"), "counters"), "auto_trims") > 0);
    ck_assert_int_gt(before - anonymous_bytes(host.pid), free_bytes * 8 / 10);
}
END_TEST

START_TEST(a_trim_releases_what_malloc_trim_does_and_leaves_a_heap_that_glibc_accepts)
{
    for (size_t i = 1; i < COUNT_OF(patterns); i++) {
        struct host ours = start(patterns[i]);
        struct host theirs = start(patterns[i]);
        /* Its own sorting fills the large bins, whose links a merge must keep right. */
        for (struct host *host = &ours; host != NULL; host = host == &ours ? &theirs : NULL) {
            host_number(host, "holes 20000 1100 3000 1");
            host_number(host, "holes 100000 24 120 30");
        }
        int64_t released = anonymous_bytes(ours.pid);
        int64_t expected = anonymous_bytes(theirs.pid);
        ask(ours.pid, "trim");
        host_number(&theirs, "trim 0");
        released -= anonymous_bytes(ours.pid);
        expected -= anonymous_bytes(theirs.pid);
        ck_assert_int_gt(expected, 5 * MIB);
        assert_near(released, expected, expected * 3 / 100);
        for (int which = 0; which < 3; which++) {
            ck_assert_int_eq(host_number(&ours, "mallinfo %d", which),
                             host_number(&theirs, "mallinfo %d", which));
        }
        check_figures(&ours);
        host_number(&ours, "holes 100000 24 3000 2");
        ask(ours.pid, "heap_histogram");
        ck_assert_int_eq(host_finish(&ours), 0);
        host_finish(&theirs);
    }
}
END_TEST

START_TEST(no_page_of_a_live_block_is_released_under_allocating_threads)
{
    for (size_t i = 1; i < COUNT_OF(patterns); i++) {
        struct host host = start(patterns[i]);
        host_number(&host, "churn 100000");
        host_number(&host, "churn 20000");
        host_number(&host, "churn 120");
        shell("for i in $(seq 25); do echo trim; echo malloc_info; done >script");
        struct outcome outcome = hpcmd("%d -f script", host.pid);
        ck_assert_msg(outcome.status == 0, "%s", outcome.err);
        ck_assert_int_eq(host_number(&host, "stop"), 0);
        check_figures(&host);
        ask(host.pid, "heap_histogram");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}
END_TEST

START_TEST(a_huge_chunk_goes_although_the_host_keeps_taking_from_it)
{
    struct host host = start("4000 60000 60000 4000");
    host_number(&host, "churn 3000");
    int64_t before = anonymous_bytes(host.pid);
    ask(host.pid, "trim");
    ck_assert_int_gt(before - anonymous_bytes(host.pid), 4000 * 60000 * 97L / 100);
    ck_assert_int_eq(host_number(&host, "stop"), 0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(figures_that_are_read_in_slices_equal_glibcs_own,
                     a_thread_that_allocates_gets_many_turns_during_each_command,
                     chunks_that_move_to_other_lists_meanwhile_count_once,
                     the_jobs_finish_a_long_reading_in_steps,
                     a_trim_releases_what_malloc_trim_does_and_leaves_a_heap_that_glibc_accepts,
                     no_page_of_a_live_block_is_released_under_allocating_threads,
                     a_huge_chunk_goes_although_the_host_keeps_taking_from_it);
}

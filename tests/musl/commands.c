/* What the commands give on musl, and what they refuse. */
#include "common/array.h"
#include "common/units.h"
#include "tests/support/attaching.h"
#include "tests/support/profiling.h"
#include "tests/support/results.h"

static const char *const ways_in[] = {"", PRELOAD};

START_TEST(native_stats_names_musl_and_agrees_with_the_kernel)
{
    for (size_t i = 0; i < COUNT_OF(ways_in); i++) {
        struct host host = host_start("%s" HOSTS "recorded", ways_in[i]);
        assert_contains(shell("cat /proc/%d/maps", host.pid).out, "musl/libc.so");
        json_t *stats = ask(host.pid, "native_stats");
        ck_assert_str_eq(json_get_text(json_object_get(stats, "allocator"), "name"), "musl");
        assert_near(figure(stats, "rss_bytes"), kernel_figure(host.pid, "smaps_rollup", "Rss"),
                    512 * KIB);
        ck_assert_ptr_null(json_object_get(stats, "heap_in_use_bytes"));
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(what_musl_lacks_is_unsupported)
{
    static const char *const commands[] = {"malloc_info", "malloc_info --raw", "trim",
                                           "trim --dry-run"};
    struct host host = host_start(HOSTS "recorded");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct outcome outcome = hpcmd("%d %s --json", host.pid, commands[i]);
        const json_t *error = json_object_get(parse(outcome.out), "error");
        ck_assert_int_eq(outcome.status, 1);
        ck_assert_str_eq(json_get_text(error, "code"), "unsupported");
        assert_contains(json_get_text(error, "message"), "musl");
    }
    attaching_run_every_command(host.pid, false);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(each_form_counts_once_and_has_the_programs_stack)
{
    static const int64_t sizes[] = {1001, 1002, 1003, 1004, 1005, 1006,
                                    1007, 1008, 1009, 1011, 1024, 77};
    for (size_t way = 0; way < COUNT_OF(ways_in); way++) {
        struct host host = host_start("%s" HOSTS "allocating", ways_in[way]);
        ask(host.pid, "profile_start --interval 0");
        profiling_step(&host, "forms");
        const json_t *dump = ask(host.pid, "profile_dump");
        int64_t total = 0;
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            const json_t *site = profiling_site(dump, "malloc", sizes[i]);
            ck_assert_int_eq(figure(site, "allocated_blocks"), 10);
            ck_assert_int_eq(figure(site, "live_blocks"), 7);
            total += 7 * sizes[i];
            /* Not that of asprintf(), whose stack ends inside musl. */
            if (sizes[i] != 77) {
                assert_contains(profiling_stack(dump, site), "allocate_each_form forms ");
            }
        }
        ck_assert_int_eq(figure(dump, "live_bytes"), total);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(the_hooks_are_there_only_between_start_and_stop)
{
    struct host host = host_start(HOSTS "allocating");
    ask(host.pid, "profile_start");
    profiling_step(&host, "hooked");
    ask(host.pid, "profile_stop");
    profiling_step(&host, "unhooked");
}

/* calloc() reaches the hooks twice. 2000 samples have a standard error of 2.2%. */
START_TEST(samples_of_calloc_estimate_it_once)
{
    struct host host = host_start(HOSTS "recorded");
    ask(host.pid, "profile_start --interval 2000");
    for (int i = 0; i < 10; i++) {
        host_ask(&host, "lose");
    }
    assert_near(figure(ask(host.pid, "profile_dump"), "live_bytes"), 4000000, 600000);
}

START_TEST(a_profile_gives_the_leaks_their_stacks)
{
    for (size_t i = 0; i < COUNT_OF(ways_in); i++) {
        struct host host = host_start("%s" HOSTS "recorded", ways_in[i]);
        ask(host.pid, "profile_start --interval 0");
        host_ask(&host, "build");
        host_ask(&host, "adopt");
        ck_assert_int_eq(figure(ask(host.pid, "leaks"), "leaked_blocks"), 0);
        host_ask(&host, "lose");
        json_t *leaks = ask(host.pid, "leaks");
        ck_assert_str_eq(json_get_text(leaks, "coverage"), "complete");
        /* This host leaves stale words on its stack. */
        assert_near(figure(leaks, "leaked_blocks"), 1995, 5);
        assert_contains(shown(json_object_get(named(leaks, "groups", "malloc(200)"), "sites")),
                        "lose");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_thread_that_is_older_than_the_agent_is_recorded)
{
    struct host host = host_start(HOSTS "recorded");
    host_ask(&host, "churn");
    ask(host.pid, "profile_start --interval 0");
    eventually(figure(ask(host.pid, "profile_dump"), "live_blocks") > 3000);
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(figure(ask(host.pid, "leaks"), "leaked_blocks"), 0);
    }
    ask(host.pid, "profile_stop");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_stack_that_ends_inside_musl_says_so)
{
    struct host host = host_start(HOSTS "recorded");
    assert_contains(shown(json_object_get(ask(host.pid, "threads"), "notes")),
                    "1 of the stacks end early");
}

int main(void)
{
    return RUN_TESTS(
        native_stats_names_musl_and_agrees_with_the_kernel, what_musl_lacks_is_unsupported,
        each_form_counts_once_and_has_the_programs_stack,
        the_hooks_are_there_only_between_start_and_stop, samples_of_calloc_estimate_it_once,
        a_profile_gives_the_leaks_their_stacks, a_thread_that_is_older_than_the_agent_is_recorded,
        a_stack_that_ends_inside_musl_says_so);
}

/* The profiler's stacks are right or say that they are cut, and taking them harms no host. */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/profiling.h"

static json_t *record(const char *program, const char *options, const char *step)
{
    struct host host = host_start(PRELOAD "%s", program);
    ask(host.pid, "profile_start --interval 0 %s", options);
    profiling_step(&host, step);
    return ask(host.pid, "profile_dump");
}

static void assert_stack(const json_t *dump, int64_t size, const char *expected, bool complete)
{
    const json_t *site = profiling_site(dump, "malloc", size);
    ck_assert_str_eq(profiling_stack(dump, site), expected);
    ck_assert_msg(json_is_true(json_object_get(site, "complete")) == complete, "%s", expected);
}

START_TEST(stacks_are_whole_without_frame_pointers)
{
    profiling_build("stacking.c", "host", "-fomit-frame-pointer");
    const json_t *dump = record("./host", "", "shapes");
    assert_stack(dump, 1001, "leaf with_alloca shapes main _start ", true);
    assert_stack(dump, 1002, "leaf with_alloca realigned shapes main _start ", true);
    assert_stack(dump, 1003, "leaf with_large_frame shapes main _start ", true);
    assert_stack(dump, 1004, "leaf handler interrupted shapes main _start ", true);
    assert_stack(dump, 1005, "leaf handler interrupted shapes main _start ", true);
    assert_stack(dump, 1006, "leaf coroutine ", true);
    assert_stack(dump, 1007, "leaf thread_main ", true);
    ck_assert_int_eq(figure(dump, "cut_stack_bytes"), 0);
}

START_TEST(frame_pointers_lead_through_code_without_unwind_tables)
{
    profiling_build("stacking.c", "host",
                    "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables");
    const json_t *dump = record("./host", "--frame-pointers", "shapes");
    assert_contains(profiling_stack(dump, profiling_site(dump, "malloc", 1003)),
                    "leaf with_large_frame shapes main ");
    /* None leads from the signal stack to the thread's, and on x86-64 Debian's libc has none. */
    assert_contains(notes_of(dump), "without frame pointers");
}

START_TEST(a_cut_stack_says_so)
{
    const json_t *dump = record(HOSTS "stacking", "", "deep");
    ck_assert_int_eq(figure(dump, "cut_stack_bytes"), 2001);
    assert_contains(notes_of(dump), "100.0% of the allocated bytes end early");
    dump = record(HOSTS "stacking", "", "unusual");
    assert_stack(dump, 2002, "without_table ", false);
    assert_stack(dump, 2003, "by_register ", false);
}

START_TEST(a_false_frame_pointer_ends_the_stack_and_not_the_host)
{
    const char *options[] = {"", "--frame-pointers"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        assert_stack(record(HOSTS "stacking", options[i], "misleading"), 2005, "without_table ",
                     false);
    }
}

START_TEST(a_later_library_is_seen_and_keeps_its_names_when_another_takes_its_place)
{
    ck_assert_int_eq(shell("mkdir private").status, 0);
    profiling_build("profiled/plugin.c", "private/libfirst.so",
                    "-shared -fPIC -DNAME=first -DSIZE=3001");
    profiling_build("profiled/plugin.c", "private/libsecond.so",
                    "-shared -fPIC -DNAME=other -DSIZE=3011 -Wl,-z,now");
    profiling_build("allocating.c", "host", "-Wl,--enable-new-dtags,-rpath,$PWD/private");
    const json_t *dump = record("./host", "", "plugins");
    assert_stack(dump, 3001, "first plugins main _start ", true);
    assert_stack(dump, 3011, "other plugins main _start ", true);
    assert_stack(dump, 3002, "plugin_starts plugins main _start ", true);
    assert_stack(dump, 3012, "plugin_starts plugins main _start ", true);
}

START_TEST(a_library_that_is_rebuilt_under_its_name_is_another_module)
{
    profiling_build("profiled/plugin.c", "libfirst.so", "-shared -fPIC");
    profiling_build("profiled/plugin.c", "rebuilt", "-shared -fPIC -DNAME=other -DSIZE=3011");
    ck_assert_int_eq(shell("cp libfirst.so libsecond.so").status, 0);
    struct host host = host_start("LD_LIBRARY_PATH=$PWD " PRELOAD HOSTS "allocating");
    ask(host.pid, "profile_start --interval 0");
    profiling_step(&host, "plugins");
    ck_assert_int_eq(shell("mv rebuilt libsecond.so").status, 0);
    profiling_step(&host, "plugins");
    const json_t *dump = ask(host.pid, "profile_dump");
    assert_stack(dump, 3011, "other plugins main _start ", true);
    int builds = 0;
    const json_t *modules = json_object_get(dump, "modules");
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *path = json_string_value(json_object_get(json_array_get(modules, i), "path"));
        builds += strstr(path, "libsecond.so") != NULL;
    }
    ck_assert_int_eq(builds, 2);
}

START_TEST(fork_handlers_that_are_older_than_the_profile_may_allocate)
{
    profiling_build("profiled/fork_handlers.c", "handlers.so", "-shared -fPIC");
    struct host host = host_start("LD_PRELOAD=$PWD/handlers.so " HOSTS "allocating");
    ask(host.pid, "profile_start --interval 0");
    host_ask(&host, "child");
    const json_t *dump = NULL;
    eventually(figure(dump = ask(host.pid, "profile_dump"), "live_blocks") >= 2);
    assert_stack(dump, 4001, "before child main _start ", true);
}

static struct host start_churning(const char *allocator)
{
    profiling_build("profiled/plugin.c", "libfirst.so", "-shared -fPIC");
    return host_start("HPCMD_OPTIONS=children LD_PRELOAD='" AGENT " %s' " HOSTS "churning",
                      allocator);
}

START_TEST(starting_and_stopping_under_load_harms_nothing)
{
    const char *allocators[] = {"", LIBRARIES "libjemalloc.so.2"};
    const char *options[] = {"--interval 0", "--interval 4k", "--interval 0 --frame-pointers"};
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        struct host host = start_churning(allocators[i]);
        profiling_step(&host, "start");
        for (size_t round = 0; round < 12; round++) {
            ask(host.pid, "profile_start %s", options[round % COUNT_OF(options)]);
            profiling_step(&host, "progress");
            ask(host.pid, "profile_stop");
        }
        profiling_step(&host, "stop");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(under_load_and_snapshots_every_free_is_seen)
{
    struct host host = start_churning("");
    ask(host.pid, "profile_start --interval 0");
    profiling_step(&host, "start");
    for (int round = 0; round < 3; round++) {
        profiling_step(&host, "progress");
        ask(host.pid, "heap_dump dump%d", round);
        ask(host.pid, "threads");
        ask(host.pid, "profile_dump");
    }
    profiling_step(&host, "stop");
    const json_t *sites = json_object_get(ask(host.pid, "profile_dump"), "sites");
    int64_t blocks = 0;
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        if (figure(site, "allocated_bytes") == 777 * figure(site, "allocated_blocks")) {
            blocks += figure(site, "allocated_blocks");
            ck_assert_int_eq(figure(site, "live_bytes"), 0);
        }
    }
    /* Two threads, at least two whole turns for each progress, and 200 blocks a turn. */
    ck_assert_int_ge(blocks, 2 * 2 * 3 * 200);
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    return RUN_TESTS(stacks_are_whole_without_frame_pointers,
                     frame_pointers_lead_through_code_without_unwind_tables, a_cut_stack_says_so,
                     a_false_frame_pointer_ends_the_stack_and_not_the_host,
                     a_later_library_is_seen_and_keeps_its_names_when_another_takes_its_place,
                     a_library_that_is_rebuilt_under_its_name_is_another_module,
                     fork_handlers_that_are_older_than_the_profile_may_allocate,
                     starting_and_stopping_under_load_harms_nothing,
                     under_load_and_snapshots_every_free_is_seen);
}

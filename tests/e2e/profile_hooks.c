/* The profiler sees each way to allocate once, and its figures are the host's own. */
#include <math.h>
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/attaching.h"
#include "tests/support/profiling.h"

#define PAGE ((int64_t)getpagesize())

static const char *const allocators[] = {"", LIBRARIES "libjemalloc.so.2",
                                         LIBRARIES "libtcmalloc_minimal.so.4",
                                         LIBRARIES "libmimalloc.so.2"};

static struct host start_recording(const char *allocator, const char *program)
{
    ck_assert_msg(allocator[0] == '\0' || access(allocator, R_OK) == 0, "install %s", allocator);
    struct host host = host_start("LD_PRELOAD='" AGENT " %s' %s", allocator, program);
    ask(host.pid, "profile_start --interval 0");
    return host;
}

static json_t *dump_after(struct host *host, const char *step)
{
    profiling_step(host, step);
    return ask(host->pid, "profile_dump");
}

static void assert_site(const json_t *dump, int64_t size, int64_t allocated, int64_t live)
{
    const json_t *site = profiling_site(dump, "malloc", size);
    ck_assert_int_eq(figure(site, "allocated_blocks"), allocated);
    ck_assert_int_eq(figure(site, "live_blocks"), live);
    ck_assert_int_eq(figure(site, "live_bytes"), live * size);
}

static void assert_each_form_is_exact(struct host *host)
{
    static const int64_t sizes[] = {1001, 1002, 1003, 1004, 1005, 1006,
                                    1007, 1008, 1009, 1011, 1024, 77};
    const json_t *dump = dump_after(host, "forms");
    int64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_site(dump, sizes[i], 10, 7);
        total += 7 * sizes[i];
    }
    assert_site(dump, 5, 10, 0);
    ck_assert_int_eq(figure(dump, "live_bytes"), total);
    ck_assert_int_eq(figure(dump, "dropped_samples"), 0);
    ck_assert_int_eq(figure(dump, "cut_stack_bytes"), 0);
}

START_TEST(each_form_counts_once_over_each_allocator_whose_own_mappings_do_not)
{
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        struct host host = start_recording(allocators[i], HOSTS "allocating");
        assert_each_form_is_exact(&host);
        const json_t *dump = dump_after(&host, "huge");
        assert_site(dump, 200 << 20, 1, 1);
        ck_assert_int_eq(figure(dump, "mmap_allocated_bytes"), 0);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(each_form_counts_once_however_the_program_is_linked)
{
    const char *flags[] = {"-Wl,-z,now,-z,relro", "-fno-plt", "-fno-pie -no-pie -Wl,-z,lazy"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        profiling_build("allocating.c", text("host%zu", i), text("-fno-builtin %s", flags[i]));
        struct host host = start_recording("", text("./host%zu", i));
        assert_each_form_is_exact(&host);
    }
}

START_TEST(each_form_of_new_counts_once_also_after_a_bad_alloc)
{
    static const int64_t sizes[] = {1001, 1002, 1003, 1280, 2560};
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        struct host host = start_recording(allocators[i], HOSTS "newing");
        /* Debian's mimalloc is built as C, and aborts where it should throw. */
        if (strstr(allocators[i], "mimalloc") == NULL) {
            profiling_step(&host, "too_much");
        }
        const json_t *dump = dump_after(&host, "forms");
        for (size_t j = 0; j < COUNT_OF(sizes); j++) {
            assert_site(dump, sizes[j], 2, 1);
        }
    }
}

START_TEST(a_call_that_fails_changes_no_figure_and_errno_is_the_allocators)
{
    struct host host = start_recording("", HOSTS "allocating");
    const json_t *dump = dump_after(&host, "failures");
    assert_site(dump, 2001, 1, 1);
    ck_assert_int_eq(figure(dump, "live_bytes"), 2001);
    ck_assert_int_eq(figure(dump, "allocated_bytes"), 2001 + 2003 + 2004);
}

START_TEST(mappings_are_a_kind_of_their_own_and_exact_at_any_interval)
{
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        struct host host =
            host_start("LD_PRELOAD='" AGENT " %s' " HOSTS "allocating", allocators[i]);
        ask(host.pid, "profile_start");
        const json_t *dump = dump_after(&host, "mappings");
        ck_assert_int_eq(figure(profiling_site(dump, "mmap", 100 * PAGE), "live_bytes"), 79 * PAGE);
        ck_assert_int_eq(figure(profiling_site(dump, "mmap", 7 * PAGE), "live_bytes"), 0);
        ck_assert_int_eq(figure(dump, "mmap_live_bytes"), 379 * PAGE);
        ck_assert_int_eq(figure(dump, "live_bytes"), 0);
    }
}

/* Six standard deviations: one run in 500 million fails by chance. */
static void assert_estimate(const json_t *dump, int64_t size, int64_t count)
{
    const json_t *sites = json_object_get(dump, "sites");
    int64_t estimate = 0;
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        int64_t bytes = figure(site, "live_bytes");
        estimate += llabs(bytes / figure(site, "live_blocks") - size) <= size / 100 + 1 ? bytes : 0;
    }
    double chance = 1 - exp(-(double)size / (double)figure(dump, "interval_bytes"));
    assert_near(estimate, size * count, 6 * size * sqrt(count * (1 - chance) / chance));
}

START_TEST(small_large_and_mixed_sizes_are_estimated_within_the_sampling_error)
{
    struct host host = host_start(PRELOAD HOSTS "allocating");
    ask(host.pid, "profile_start --interval 16k");
    profiling_step(&host, "forms");
    ask(host.pid, "profile_stop");
    ask(host.pid, "profile_start --interval 16k");
    const json_t *dump = dump_after(&host, "crowd");
    assert_estimate(dump, 24, 1000000);
    assert_estimate(dump, 16384 - 2000, 4000);
    assert_estimate(dump, 2000, 4000);
    assert_estimate(dump, 40000, 1000);
    assert_near(figure(dump, "allocated_bytes"), figure(dump, "live_bytes"), 10000);
}

START_TEST(the_hooks_are_there_only_between_start_and_stop_and_each_start_is_fresh)
{
    struct host host = host_start(PRELOAD HOSTS "allocating");
    const char *protections =
        text("awk '/libc.so|allocating/ && /rw/ { print $1 }' /proc/%d/maps", host.pid);
    const char *writable = shell("%s", protections).out;
    profiling_step(&host, "unhooked");
    ask(host.pid, "profile_start --interval 100G");
    profiling_step(&host, "hooked");
    profiling_step(&host, "forms");
    ck_assert_str_eq(shell("%s", protections).out, writable);
    assert_contains(hpcmd("%d profile_start", host.pid).err, "already running");
    ask(host.pid, "profile_stop");
    profiling_step(&host, "unhooked");
    assert_contains(hpcmd("%d profile_dump", host.pid).err, "not running");
    ck_assert_int_ne(hpcmd("%d profile_stop", host.pid).status, 0);
    ask(host.pid, "profile_start --interval 0");
    assert_each_form_is_exact(&host);
}

START_TEST(a_library_that_binds_to_another_allocator_keeps_it)
{
    profiling_build("profiled/plugin.c", "libfirst.so",
                    "-shared -fPIC -Wl,-z,lazy -Dconstructor=unused");
    struct host host = host_start("LD_PRELOAD='" AGENT " %s' " HOSTS "allocating", allocators[2]);
    profiling_step(&host, "deep_plugin");
    ask(host.pid, "profile_start");
    profiling_step(&host, "deep_plugin");
}

START_TEST(an_unknown_allocator_inside_the_program_gives_a_note)
{
    profiling_build("allocating.c", "host",
                    "-fno-builtin " SOURCE_DIR "/tests/hosts/bump_malloc.c");
    struct host host = start_recording("", "./host");
    assert_contains(notes_of(dump_after(&host, "mappings")), "linked into the program");
}

static pid_t fork_host(struct host *host)
{
    pid_t child = atoi(host_ask(host, "child"));
    ck_assert_str_eq(host_read(host), "ok");
    return child;
}

START_TEST(the_option_profiles_from_the_start_and_in_forked_children)
{
    struct host host = host_start("HPCMD_OPTIONS=profile=0,children " PRELOAD HOSTS "allocating");
    assert_each_form_is_exact(&host);
    pid_t child = fork_host(&host);
    profiling_step(&host, "huge");
    const json_t *dump = ask(child, "profile_dump");
    assert_site(dump, 1001, 10, 7);
    assert_site(dump, 200 << 20, 1, 1);
    ck_assert_int_lt(figure(ask(host.pid, "profile_dump"), "live_bytes"), 1 << 20);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_child_of_an_attached_host_records_nothing_until_it_is_asked)
{
    struct host host = host_start(HOSTS "allocating");
    ask(host.pid, "profile_start --interval 100G");
    profiling_step(&host, "forms");
    host.pid = fork_host(&host);
    assert_contains(hpcmd("%d profile_dump", host.pid).err, "not running");
    ask(host.pid, "profile_start --interval 0");
    assert_each_form_is_exact(&host);
}

START_TEST(a_diff_shows_what_came_since_the_baseline_and_ages_tell_old_from_new)
{
    struct host host = start_recording("", HOSTS "allocating");
    assert_contains(hpcmd("%d profile_dump --diff", host.pid).err, "no baseline");
    profiling_step(&host, "forms");
    ask(host.pid, "profile_dump --baseline");
    usleep(300000);
    profiling_step(&host, "huge");
    const json_t *dump = ask(host.pid, "profile_dump --diff");
    const json_t *old = profiling_site(dump, "malloc", 1001);
    const json_t *new = profiling_site(dump, "malloc", 200 << 20);
    ck_assert_int_eq(figure(dump, "live_bytes_delta"), 200 << 20);
    ck_assert_int_eq(figure(old, "live_bytes_delta"), 0);
    ck_assert_int_eq(figure(new, "allocated_blocks_delta"), 1);
    ck_assert_int_ge(figure(old, "mean_age_ms"), figure(new, "oldest_ms") + 280);
    ck_assert_int_le(figure(old, "oldest_ms"), figure(dump, "profiled_ms"));
    ask(host.pid, "profile_stop");
    ask(host.pid, "profile_start");
    assert_contains(hpcmd("%d profile_dump --diff", host.pid).err, "no baseline");
}

START_TEST(samples_that_do_not_fit_are_counted)
{
    struct host host = host_start(PRELOAD HOSTS "allocating");
    ask(host.pid, "profile_start --interval 0 --max-samples 1000");
    const json_t *dump = dump_after(&host, "crowd");
    ck_assert_int_eq(figure(dump, "allocated_blocks"), 1009000);
    ck_assert_int_eq(figure(dump, "live_blocks"), 1000);
    ck_assert_int_eq(figure(dump, "dropped_samples"), 1008000);
    assert_contains(notes_of(dump), "1008000 samples were dropped");
}

START_TEST(an_attached_agent_stays_while_it_profiles)
{
    struct host host = host_start(HOSTS "allocating");
    ask(host.pid, "profile_start --interval 0");
    struct outcome refused = hpcmd("%d detach", host.pid);
    ck_assert_int_ne(refused.status, 0);
    assert_contains(refused.err, "profile_stop");
    assert_each_form_is_exact(&host);
    ask(host.pid, "profile_stop");
    ask(host.pid, "detach");
    eventually(attaching_agent_threads(host.pid) == 0);
    profiling_step(&host, "unhooked");
}

/* sqlite3 answers, and then waits for more. heaptrack also counts its start and its exit. */
START_TEST(totals_agree_with_heaptrack_on_sqlite)
{
    const char *query =
        "create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit "
        "30000) select i, printf('%.*c', i % 200, 'x') || i s from n; create index x on t(s); "
        "select 'done';";
    struct host host = host_spawn("HPCMD_OPTIONS=profile=0 " PRELOAD "sqlite3");
    ck_assert_str_eq(host_ask(&host, query), "done");
    const json_t *dump = ask(host.pid, "profile_dump");
    struct outcome theirs = shell(
        "echo \"%s\" | heaptrack -o trace sqlite3 >log && heaptrack_print -H sizes -f trace.* "
        ">log && awk '{ n += $2; b += $1 * $2 } END { printf \"%%d %%d\", n, b }' sizes",
        query);
    long blocks = 0;
    long bytes = 0;
    ck_assert_msg(sscanf(theirs.out, "%ld %ld", &blocks, &bytes) == 2, "heaptrack: %s", theirs.err);
    ck_assert_int_gt(blocks, 30000);
    assert_near(figure(dump, "allocated_blocks"), blocks, blocks / 1000);
    assert_near(figure(dump, "allocated_bytes"), bytes, bytes / 100);
}

int main(void)
{
    return RUN_TESTS(each_form_counts_once_over_each_allocator_whose_own_mappings_do_not,
                     each_form_counts_once_however_the_program_is_linked,
                     each_form_of_new_counts_once_also_after_a_bad_alloc,
                     a_call_that_fails_changes_no_figure_and_errno_is_the_allocators,
                     mappings_are_a_kind_of_their_own_and_exact_at_any_interval,
                     small_large_and_mixed_sizes_are_estimated_within_the_sampling_error,
                     the_hooks_are_there_only_between_start_and_stop_and_each_start_is_fresh,
                     a_library_that_binds_to_another_allocator_keeps_it,
                     an_unknown_allocator_inside_the_program_gives_a_note,
                     the_option_profiles_from_the_start_and_in_forked_children,
                     a_child_of_an_attached_host_records_nothing_until_it_is_asked,
                     a_diff_shows_what_came_since_the_baseline_and_ages_tell_old_from_new,
                     samples_that_do_not_fit_are_counted, an_attached_agent_stays_while_it_profiles,
                     totals_agree_with_heaptrack_on_sqlite);
}

/* The profiler sees an allocator whose calls pass no import table, or says that it does not. */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/profiling.h"

#define JEMALLOC "-DJEMALLOC " LIBRARIES "libjemalloc_pic.a -lm -l:libstdc++.so.6"
#define TCMALLOC LIBRARIES "libtcmalloc_minimal.a -lm -l:libstdc++.so.6"
/* The C library comes first, and serves malloc(). */
#define BESIDE "-Wl,--no-as-needed -lc "
#define BESIDE_JEMALLOC "-DBESIDE_JEMALLOC " BESIDE "-ljemalloc"
#define BESIDE_MIMALLOC "-DBESIDE_MIMALLOC " BESIDE "-lmimalloc"

/* `host` keeps its symbols, for the names of the stripped one's frames. */
static void build(const char *flags)
{
    profiling_build("profiled/linked_in.c", "host", text("-fno-builtin %s", flags));
    ck_assert_int_eq(shell("strip -o stripped host").status, 0);
}

static int64_t step_for_number(struct host *host, const char *step)
{
    int64_t number = atoll(host_ask(host, step));
    ck_assert_str_eq(host_read(host), "ok");
    return number;
}

static void assert_heap(const json_t *dump, const char *allocator, const char *recorded)
{
    const json_t *heaps = json_object_get(dump, "linked_heaps");
    ck_assert_msg(json_array_size(heaps) == 1, "%s", shown(dump));
    ck_assert_str_eq(json_get_text(json_array_get(heaps, 0), "allocator"), allocator);
    ck_assert_msg(strcmp(json_get_text(json_array_get(heaps, 0), "recorded"), recorded) == 0, "%s",
                  notes_of(dump));
}

/* The function that a frame of either program lies in. */
static char *function_of(const json_t *site, size_t index)
{
    const json_t *frame = json_array_get(json_object_get(site, "frames"), index);
    return shell("addr2line -fe host %s | head -1", json_get_text(frame, "offset")).out;
}

static void assert_ledger_is_matched(struct host *host, pid_t pid, const char *allocator)
{
    int64_t ledger = step_for_number(host, "fill");
    profiling_step(host, "map");
    const json_t *dump = ask(pid, "profile_dump");
    assert_heap(dump, allocator, "blocks");
    ck_assert_int_eq(figure(dump, "live_bytes"), ledger);
    const json_t *table = profiling_site(dump, "malloc", 5001);
    ck_assert_int_eq(figure(table, "allocated_blocks"), 3000);
    ck_assert_int_eq(figure(table, "live_blocks"), 2000);
    ck_assert_str_eq(function_of(table, 0), "fill_table\n");
    ck_assert_int_eq(figure(profiling_site(dump, "malloc", 902), "live_blocks"), 0);
    ck_assert_int_eq(figure(profiling_site(dump, "malloc", 70003), "live_blocks"), 10);
    ck_assert_int_le(figure(dump, "mmap_allocated_bytes"), 1 << 20);
    ck_assert_str_eq(notes_of(dump), "");
}

static void assert_blocks_are_exact(const char *program, const char *allocator)
{
    struct host host = host_start(PRELOAD "./%s", program);
    ask(host.pid, "profile_start --interval 0");
    assert_ledger_is_matched(&host, host.pid, allocator);
    ask(host.pid, "profile_stop");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(jemallocs_blocks_are_exact_linked_in_stripped_and_beside_glibc)
{
    build(JEMALLOC);
    assert_blocks_are_exact("host", "jemalloc");
    assert_blocks_are_exact("stripped", "jemalloc");
    build(BESIDE_JEMALLOC);
    assert_blocks_are_exact("host", "jemalloc");
}

START_TEST(tcmallocs_blocks_are_exact_linked_in)
{
    build(TCMALLOC);
    assert_blocks_are_exact("host", "tcmalloc");
}

START_TEST(each_form_counts_once_whether_the_program_or_a_library_calls_it)
{
    /* tcmalloc tells its hook of an aligned block's rounded size, so those come last. */
    static const int64_t sizes[] = {1001, 1002, 1003, 1004, 1008, 1009,
                                    1011, 77,   1005, 1006, 1007, 1024};
    static const size_t counts[] = {COUNT_OF(sizes), COUNT_OF(sizes) - 4};
    static const char *const allocators[] = {JEMALLOC, TCMALLOC};
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        profiling_build("allocating.c", text("host%zu", i), text("-fno-builtin %s", allocators[i]));
        struct host host = host_start(PRELOAD "./host%zu", i);
        ask(host.pid, "profile_start --interval 0");
        profiling_step(&host, "forms");
        const json_t *dump = ask(host.pid, "profile_dump");
        for (size_t j = 0; j < counts[i]; j++) {
            const json_t *site = profiling_site(dump, "malloc", sizes[j]);
            ck_assert_int_eq(figure(site, "allocated_blocks"), 10);
            ck_assert_int_eq(figure(site, "live_blocks"), 7);
        }
    }
}

START_TEST(the_programs_own_mappings_count_and_a_block_may_shrink_in_place)
{
    build(JEMALLOC);
    struct host host = host_start("./host");
    ask(host.pid, "profile_start --interval 0");
    profiling_step(&host, "map");
    profiling_step(&host, "extend");
    int64_t ledger = step_for_number(&host, "hoard");
    const json_t *dump = ask(host.pid, "profile_dump");
    ck_assert_int_eq(figure(dump, "live_bytes"), ledger + (1 << 19));
    ck_assert_int_eq(figure(dump, "mmap_live_bytes"), 1 << 20);
}

/* The allocator may have had some pages already, and takes more than it needs. */
static void assert_growth_is_named(const char *command, const char *allocator)
{
    struct host host = host_start(PRELOAD "%s", command);
    ask(host.pid, "profile_start");
    const char *idle = hpcmd("%d profile_dump", host.pid).out;
    assert_contains(idle, "does not see every heap");
    int64_t ledger = step_for_number(&host, "hoard");
    const json_t *dump = ask(host.pid, "profile_dump");
    assert_heap(dump, allocator, "pages");
    assert_contains(notes_of(dump), text("the blocks of %s in ", allocator));
    ck_assert_int_eq(figure(dump, "allocated_bytes"), 0);
    const json_t *sites = json_object_get(dump, "sites");
    int64_t named = 0;
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        bool is_named = false;
        for (size_t j = 0; !is_named && j < json_array_size(json_object_get(site, "frames")); j++) {
            is_named = strcmp(function_of(site, j), "hoard_pieces\n") == 0;
        }
        named += is_named ? figure(site, "live_bytes") : 0;
    }
    ck_assert_int_gt(named, ledger * 3 / 4);
    ck_assert_int_lt(named, ledger * 2);
    ask(host.pid, "profile_stop");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(without_hooks_the_pages_name_who_makes_the_heap_grow)
{
    build(TCMALLOC);
    assert_growth_is_named("./stripped", "tcmalloc");
    build(BESIDE_MIMALLOC);
    assert_growth_is_named("./host", "mimalloc");
    /* It then commits its reservations by mprotect(). */
    assert_growth_is_named("MIMALLOC_EAGER_COMMIT=0 ./host", "mimalloc");
}

START_TEST(the_hooks_are_given_back_and_without_a_free_one_the_pages_are_recorded)
{
    build(JEMALLOC);
    struct host host = host_start(PRELOAD "./host");
    for (int i = 0; i < 2; i++) {
        ask(host.pid, "profile_start");
        ask(host.pid, "profile_stop");
    }
    ck_assert_int_eq(step_for_number(&host, "take_hooks"), 4);
    const json_t *started = ask(host.pid, "profile_start");
    assert_heap(started, "jemalloc", "pages");
    assert_contains(notes_of(started), "uses all four");
    step_for_number(&host, "hoard");
    assert_contains(hpcmd("%d profile_dump --top 1", host.pid).out, "hoard_pieces");
}

/* jemalloc's own count of threads shows one that it has not cleaned up. */
static void assert_threads_end_cleanly(const char *program)
{
    struct host host = host_start(PRELOAD "./%s", program);
    profiling_step(&host, "park");
    assert_heap(ask(host.pid, "profile_start"), "jemalloc", "blocks");
    profiling_step(&host, "end_parked");
    profiling_step(&host, "strangers");
    profiling_step(&host, "park");
    ask(host.pid, "profile_stop");
    profiling_step(&host, "end_parked");
    profiling_step(&host, "strangers");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(threads_that_end_leave_nothing_behind_in_jemalloc)
{
    build(JEMALLOC);
    assert_threads_end_cleanly("host");
    assert_threads_end_cleanly("stripped");
    build(BESIDE_JEMALLOC);
    assert_threads_end_cleanly("host");
}

START_TEST(a_forked_child_takes_over_the_hooks)
{
    build(JEMALLOC);
    struct host host = host_start("./host");
    ask(host.pid, "profile_start");
    pid_t child = (pid_t)step_for_number(&host, "child");
    ask(child, "profile_start --interval 0");
    assert_ledger_is_matched(&host, child, "jemalloc");
    ask(child, "profile_stop");
    ck_assert_int_eq(step_for_number(&host, "take_hooks"), 4);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(the_option_profiles_a_linked_in_allocator_from_the_start)
{
    build(JEMALLOC);
    struct host host = host_start("HPCMD_OPTIONS=profile=0 " PRELOAD "./stripped");
    step_for_number(&host, "fill");
    const json_t *site = profiling_site(ask(host.pid, "profile_dump"), "malloc", 5001);
    ck_assert_int_eq(figure(site, "live_blocks"), 2000);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(an_allocator_that_is_loaded_during_the_profile_is_taken_up)
{
    build("");
    struct host host = host_start(PRELOAD "./host");
    ask(host.pid, "profile_start");
    profiling_step(&host, "load");
    const json_t *dump = ask(host.pid, "profile_dump");
    assert_heap(dump, "mimalloc", "pages");
    assert_contains(notes_of(dump), "was found during the profile");
}

START_TEST(growth_that_no_site_explains_gives_a_note)
{
    build("");
    struct host host = host_start(PRELOAD "./host");
    ask(host.pid, "profile_start");
    ck_assert_str_eq(notes_of(ask(host.pid, "profile_dump")), "");
    profiling_step(&host, "touch");
    assert_contains(notes_of(ask(host.pid, "profile_dump")), "a heap that the profile cannot see");
}

int main(void)
{
    return RUN_TESTS(jemallocs_blocks_are_exact_linked_in_stripped_and_beside_glibc,
                     tcmallocs_blocks_are_exact_linked_in,
                     each_form_counts_once_whether_the_program_or_a_library_calls_it,
                     the_programs_own_mappings_count_and_a_block_may_shrink_in_place,
                     without_hooks_the_pages_name_who_makes_the_heap_grow,
                     the_hooks_are_given_back_and_without_a_free_one_the_pages_are_recorded,
                     threads_that_end_leave_nothing_behind_in_jemalloc,
                     a_forked_child_takes_over_the_hooks,
                     the_option_profiles_a_linked_in_allocator_from_the_start,
                     an_allocator_that_is_loaded_during_the_profile_is_taken_up,
                     growth_that_no_site_explains_gives_a_note);
}

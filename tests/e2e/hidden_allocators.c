/* The agent finds and calls an allocator that exports nothing or comes late, and outlives one whose
 * lock is stuck. The truth is what the hosts have allocated, and the kernel's RSS.
 */
#include "common/array.h"
#include "tests/support/allocators.h"

#define KEPT_BYTES (INT64_C(8) << 20)
#define DROPPED_BYTES (INT64_C(56) << 20)

static int64_t anonymous_bytes(pid_t pid)
{
    return kernel_figure(pid, "smaps_rollup", "Anonymous");
}

static void assert_trims_what_was_dropped(pid_t pid)
{
    int64_t before = anonymous_bytes(pid);
    ask(pid, "trim");
    /* tcmalloc keeps up to 6 MiB in its caches. */
    assert_near(before - anonymous_bytes(pid), DROPPED_BYTES - 3 * MIB, 5 * MIB);
}

static void assert_is_asked(const json_t *part, const char *name, int64_t bytes)
{
    ck_assert_msg(part != NULL, "no %s", name);
    ck_assert_str_eq(json_get_text(json_object_get(part, "allocator"), "name"), name);
    assert_near(figure(part, "in_use_bytes"), bytes, MIB);
    ck_assert_int_gt(figure(part, "free_bytes"), DROPPED_BYTES - 2 * MIB);
}

static const json_t *other(const json_t *result, size_t index)
{
    return json_array_get(json_object_get(result, "other_allocators"), index);
}

START_TEST(an_allocator_inside_the_program_is_asked_and_trimmed)
{
    static const char *const builds[][2] = {
        {"jemalloc", LIBRARIES "libjemalloc_pic.a"},
        {"jemalloc", LIBRARIES "libjemalloc_pic.a -s"},
        {"jemalloc", LIBRARIES "libjemalloc.a -s -no-pie"},
        {"tcmalloc", LIBRARIES "libtcmalloc_minimal.a -lstdc++"},
        {"tcmalloc", LIBRARIES "libtcmalloc_minimal.a -lstdc++ -s"},
    };
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        build_any_malloc(builds[i][1]);
        struct host host = host_start(NO_DECAY "%s ./host", i % 2 == 0 ? PRELOAD : "");
        host_ask(&host, "fill");
        host_ask(&host, "drop");
        json_t *info = ask(host.pid, "malloc_info");
        assert_is_asked(info, builds[i][0], KEPT_BYTES);
        ck_assert_ptr_null(other(info, 0));
        if (strcmp(builds[i][0], "tcmalloc") == 0) {
            assert_contains(hpcmd("%d malloc_info --raw", host.pid).out, "Bytes in use by app");
        }
        json_t *leaks = ask(host.pid, "leaks");
        ck_assert_str_eq(json_get_text(leaks, "coverage"), "complete");
        ck_assert_int_eq(figure(leaks, "leaked_blocks"), 0);
        assert_trims_what_was_dropped(host.pid);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(each_library_that_is_opened_later_is_asked_and_trimmed)
{
    build_plugin("one.so", "one_");
    ck_assert_int_eq(shell("cp one.so two.so").status, 0);
    struct host host = host_start(NO_DECAY ROOM_FOR_TLS PRELOAD HOSTS "plugged");
    ck_assert_ptr_null(other(ask(host.pid, "malloc_info"), 0));
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 2);
    host_ask(&host, "./one.so one_malloc one_free");
    assert_is_asked(other(ask(host.pid, "malloc_info"), 0), "jemalloc", KEPT_BYTES);
    ck_assert_int_eq(figure(ask(host.pid, "leaks"), "leaked_blocks"), 0);
    assert_trims_what_was_dropped(host.pid);

    /* A poll finds the second by itself, although its file has gone. */
    host_ask(&host, "./two.so one_malloc one_free");
    ck_assert_int_eq(shell("rm two.so").status, 0);
    eventually(figure(ask(host.pid, "sample"), "heap_in_use_bytes") > 2 * KEPT_BYTES);
    json_t *info = ask(host.pid, "malloc_info");
    assert_is_asked(other(info, 1), "jemalloc", KEPT_BYTES);
    ck_assert_str_eq(json_get_text(json_object_get(other(info, 0), "allocator"), "module"),
                     "one.so");
    assert_trims_what_was_dropped(host.pid);

    /* Its destructors run as the agent's thread ends. */
    ck_assert_int_eq(host_number(&host, "close"), 0);
    ask(host.pid, "malloc_info");
    ask(host.pid, "detach");
    eventually(kernel_figure(host.pid, "status", "Threads") == 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_seventeenth_allocator_is_noted)
{
    build_plugin("one.so", "one_");
    struct host host = host_start(
        NO_DECAY "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=131072 " PRELOAD HOSTS "plugged");
    for (int i = 1; i <= 17; i++) {
        ck_assert_int_eq(shell("cp one.so %d.so", i).status, 0);
        host_ask(&host, text("./%d.so", i));
        if (i >= 16) {
            json_t *info = ask(host.pid, "malloc_info");
            ck_assert_uint_eq(json_array_size(json_object_get(info, "other_allocators")), 16);
            ck_assert_int_eq(strstr(json_dumps(info, 0), "may leave out an allocator") != NULL,
                             i == 17);
        }
    }
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_large_library_whose_file_has_gone_is_noted)
{
    ck_assert_int_eq(shell("echo '#include <sys/mman.h>\n"
                           "const char table[5 << 20] = {1}; __thread int state;"
                           "int purge(void) { return madvise(&state, 0, 0); }' | "
                           "cc -xc -shared -fPIC - -o large.so")
                         .status,
                     0);
    for (int is_gone = 0; is_gone < 2; is_gone++) {
        struct host host = host_start(HOSTS "plugged");
        host_ask(&host, "./large.so");
        ck_assert_int_eq(is_gone ? unlink("large.so") : 0, 0);
        ck_assert_int_eq(
            strstr(notes_of(ask(host.pid, "malloc_info")), "may leave out an allocator") != NULL,
            is_gone);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(glibc_in_second_place_is_asked_and_trimmed)
{
    struct host host = host_start(NO_DECAY "LD_PRELOAD=%s " HOSTS "plugged", JEMALLOC->library);
    ck_assert_ptr_null(other(ask(host.pid, "malloc_info"), 0));
    host_ask(&host, "libc.so.6 malloc free");
    assert_is_asked(other(ask(host.pid, "malloc_info"), 0), "glibc", KEPT_BYTES);
    ck_assert_int_gt(figure(ask(host.pid, "sample"), "heap_in_use_bytes"), KEPT_BYTES);
    assert_trims_what_was_dropped(host.pid);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_stuck_lock_holds_up_neither_the_clients_nor_the_host)
{
    struct host host =
        host_start("LD_PRELOAD=%s:" AGENT " " HOSTS "stuck_jemalloc", JEMALLOC->library);
    ask(host.pid, "malloc_info");
    ck_assert_int_eq(host_number(&host, "hold"), 0);
    static const char *const stuck[] = {"malloc_info", "trim", "malloc_info --raw"};
    for (size_t i = 0; i < COUNT_OF(stuck); i++) {
        struct outcome outcome = hpcmd("%d %s --json", host.pid, stuck[i]);
        ck_assert_int_eq(outcome.status, 1);
        assert_contains(outcome.out, "\"code\":\"busy\"");
        ck_assert_int_eq(host_number(&host, "wrapped"), 0);
        ask(host.pid, "threads");
    }
    ck_assert_int_gt(figure(ask(host.pid, "native_stats"), "rss_bytes"), MIB);
    ck_assert_int_gt(figure(ask(host.pid, "heap_histogram"), "blocks"), 0);
    ck_assert_int_eq(host_number(&host, "release"), 0);
    eventually(hpcmd("%d malloc_info", host.pid).status == 0);
    ask(host.pid, "detach");
    eventually(kernel_figure(host.pid, "status", "Threads") == 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(the_second_thread_gives_up_the_capabilities_that_the_host_does)
{
    struct host host =
        host_spawn("LD_PRELOAD=%s:" AGENT " " HOSTS "privileges drop raw", JEMALLOC->library);
    while (strcmp(host_read(&host), "checkpoint") != 0) {
    }
    ask(host.pid, "malloc_info");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 3);
    ck_assert_str_eq(shell("grep -h CapPrm /proc/%d/task/*/status | uniq | wc -l", host.pid).out,
                     "1\n");
}

START_TEST(the_application_dumps_its_own_jemalloc_heap)
{
    struct host host = host_start("LD_PRELOAD=%s " HOSTS "embedder", JEMALLOC->library);
    for (int i = 0; i < 2; i++) {
        const char *reply = host_ask(&host, "dump out.hprof");
        assert_contains(reply, "\"coverage\":\"complete\"");
    }
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    return RUN_TESTS(an_allocator_inside_the_program_is_asked_and_trimmed,
                     each_library_that_is_opened_later_is_asked_and_trimmed,
                     a_seventeenth_allocator_is_noted, a_large_library_whose_file_has_gone_is_noted,
                     glibc_in_second_place_is_asked_and_trimmed,
                     a_stuck_lock_holds_up_neither_the_clients_nor_the_host,
                     the_second_thread_gives_up_the_capabilities_that_the_host_does,
                     the_application_dumps_its_own_jemalloc_heap);
}

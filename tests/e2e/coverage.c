/* A list of blocks says what it leaves out. */
#include <inttypes.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/allocators.h"

static const char *const commands[] = {"leaks", "heap_histogram", "heap_dump out --overwrite"};

static void assert_heap(const json_t *result, const char *list, const char *allocator,
                        const char *module)
{
    const json_t *heap = find_entry(result, list, "allocator", allocator);
    ck_assert_msg(heap != NULL && json_array_size(json_object_get(result, list)) == 1, "%s",
                  shown(json_object_get(result, list)));
    assert_contains(json_get_text(heap, "module"), module);
}

static void assert_complete(const json_t *result)
{
    ck_assert_str_eq(json_get_text(result, "coverage"), "complete");
    ck_assert_ptr_null(json_object_get(result, "unlisted_heaps"));
}

static void assert_partial(pid_t pid, int64_t bytes, const char *allocator, const char *module)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        json_t *result = ask(pid, "%s", commands[i]);
        ck_assert_str_eq(json_get_text(result, "coverage"), "partial");
        assert_contains(notes_of(result), "coverage is partial: ");
        assert_heap(result, "heaps", "glibc", "libc");
        assert_heap(result, "unlisted_heaps", allocator, module);
        ck_assert_int_ge(figure(result, "unexamined_bytes"), bytes);
        ck_assert_int_le(figure(result, "unexamined_bytes"),
                         kernel_figure(pid, "smaps_rollup", "Anonymous"));
    }
}

static void assert_listed(pid_t pid, int64_t bytes, const char *allocator, const char *module)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        json_t *result = ask(pid, "%s", commands[i]);
        assert_complete(result);
        const json_t *heap = json_array_get(json_object_get(result, "heaps"), 1);
        ck_assert_str_eq(json_get_text(heap, "allocator"), allocator);
        assert_contains(json_get_text(heap, "module"), module);
        assert_near(figure(heap, "bytes"), bytes, 128 * KIB);
        ck_assert_int_eq(sum_of(result, "heaps", "blocks"), figure(result, "blocks"));
        ck_assert_int_eq(sum_of(result, "heaps", "bytes"), figure(result, "bytes"));
        ck_assert_int_lt(figure(result, "unexamined_bytes"), MIB);
    }
}

START_TEST(unexamined_memory_is_what_the_host_made_resident_outside_its_heap)
{
    static const char *const ways[] = {"malloc",   "mapped", "only_read", "static",
                                       "unforked", "wiped",  "shared"};
    for (const struct subject *subject = subjects; subject < END; subject++) {
        struct host host = host_start("LD_PRELOAD=%s " HOSTS "other_heaps", subject->library);
        int64_t bytes = 0;
        for (size_t i = 0; i < COUNT_OF(ways); i++) {
            bytes += host_number(&host, "%s", ways[i]);
            json_t *result = ask(host.pid, "%s", commands[i % COUNT_OF(commands)]);
            assert_near(figure(result, "unexamined_bytes"), bytes, MIB);
            assert_complete(result);
            assert_heap(result, "heaps", subject->name,
                        subject == subjects ? "libc" : subject->name);
            ck_assert_int_eq(sum_of(result, "heaps", "blocks"), figure(result, "blocks"));
            ck_assert_int_eq(sum_of(result, "heaps", "bytes"), figure(result, "bytes"));
        }
    }
}
END_TEST

START_TEST(an_allocator_that_is_loaded_later_is_listed_or_named)
{
    struct host host = host_start(HOSTS "other_heaps");
    assert_complete(ask(host.pid, "leaks"));
    assert_listed(host.pid, host_number(&host, "load libmimalloc.so.2 mi_malloc"), "mimalloc",
                  "libmimalloc");
    host = host_start(HOSTS "other_heaps");
    assert_listed(host.pid, host_number(&host, "load libtcmalloc_minimal.so.4 tc_malloc"),
                  "tcmalloc", "libtcmalloc");
    host = host_start(HOSTS "other_heaps");
    assert_partial(host.pid, host_number(&host, "load " BUMP_TCMALLOC " tc_malloc"), "tcmalloc",
                   "bump_tcmalloc");
}
END_TEST

START_TEST(a_second_c_library_makes_the_list_partial)
{
    struct host host = host_start(PRELOAD HOSTS "other_heaps");
    assert_partial(host.pid, host_number(&host, "namespace"), "glibc", "libc");
}
END_TEST

START_TEST(an_allocator_that_exports_nothing_is_known_by_its_messages)
{
    build_prefixed_jemalloc("secret_");
    struct outcome built =
        shell("cc -s -D_GNU_SOURCE -DOWN_MALLOC=secret_malloc -I" SOURCE_DIR " " SOURCE_DIR
              "/tests/hosts/other_heaps.c prefixed.a -pthread -lm -ldl -o stripped");
    ck_assert_msg(built.status == 0, "%s", built.err);
    struct host host = host_start("./stripped");
    assert_listed(host.pid, host_number(&host, "own"), "jemalloc", "stripped");

    for (const struct subject *subject = JEMALLOC + 1; subject < END; subject++) {
        shell("LC_ALL=C sed 's/_version/_vers1on/g' " LIBRARIES "%s >%.2s.so", subject->library,
              subject->name);
        host = host_start(HOSTS "other_heaps");
        assert_listed(
            host.pid,
            host_number(&host, "load ./%.2s.so %.2s_malloc", subject->name, subject->name),
            subject->name, text("%.2s.so", subject->name));
    }
}
END_TEST

START_TEST(a_dump_has_the_figures_of_its_result)
{
    struct host host = host_start(HOSTS "other_heaps");
    host_ask(&host, "mapped");
    ck_assert_ptr_null(json_object_get(ask(host.pid, "heap_dump plain"), "interval_bytes"));
    ck_assert_int_eq(shell("grep -q interval_bytes plain").status, 1);
    ask(host.pid, "profile_start --interval 4096");
    json_t *result = ask(host.pid, "heap_dump out");
    ck_assert_int_eq(figure(result, "interval_bytes"), 4096);
    ck_assert_ptr_null(strstr(notes_of(result), "figure"));
    ck_assert_str_eq(shell("grep -ao 'figure: [a-z_]*=[0-9]*' out").out,
                     text("figure: unexamined_bytes=%" PRId64 "\nfigure: interval_bytes=4096\n",
                          figure(result, "unexamined_bytes")));
}
END_TEST

START_TEST(recorded_blocks_are_examined_and_their_share_is_never_clamped)
{
    struct host host = host_start("LD_PRELOAD=%s " HOSTS "other_heaps", BUMP_TCMALLOC);
    ask(host.pid, "profile_start --interval 0");
    int64_t before = figure(ask(host.pid, "leaks"), "unexamined_bytes");
    host_ask(&host, "malloc");
    json_t *result = ask(host.pid, "leaks");
    assert_near(figure(result, "unexamined_bytes"), before, 4 * MIB);
    assert_heap(result, "heaps", "tcmalloc", "bump_tcmalloc");
    ck_assert_ptr_nonnull(json_object_get(result, "coverage_percent"));

    host_ask(&host, "free_unseen");
    result = ask(host.pid, "heap_dump out");
    ck_assert_str_eq(json_get_text(result, "coverage"), "tracked");
    ck_assert_ptr_null(json_object_get(result, "coverage_percent"));
    ck_assert_ptr_null(json_object_get(result, "heap_in_use_bytes"));
}
END_TEST

int main(void)
{
    return RUN_TESTS(unexamined_memory_is_what_the_host_made_resident_outside_its_heap,
                     an_allocator_that_is_loaded_later_is_listed_or_named,
                     a_second_c_library_makes_the_list_partial,
                     an_allocator_that_exports_nothing_is_known_by_its_messages,
                     a_dump_has_the_figures_of_its_result,
                     recorded_blocks_are_examined_and_their_share_is_never_clamped);
}

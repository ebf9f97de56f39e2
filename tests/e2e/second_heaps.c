/* A heap that does not serve malloc() is in the same graph as the one that does, from each source.
 * JEMALLOC_ROUNDS says how often a busy host is examined.
 */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/allocators.h"
#include "tests/support/cores.h"

enum {
    LOST = 300,         /* as in hosts/jemalloc_heap.c */
    TAKEN_BLOCKS = 4096 /* as in hosts/other_heaps.c, which keeps none of them */
};

/* The host's own calls go to the functions with this prefix, and the C library's do not. */
static void build_host(const char *prefix, const char *functions, const char *flags)
{
    struct outcome outcome =
        shell("cc -O1 -s -rdynamic -D_GNU_SOURCE -I" SOURCE_DIR " " SOURCE_DIR
              "/tests/hosts/jemalloc_heap.c $(for f in %s; do echo -D$f=%s$f; done) %s "
              "-pthread -lm -o host",
              functions, prefix, flags);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
}

/* hpcmd knows the prefix je_. With any other it finds no symbol, as in a stripped program. */
static struct host start_linked(const char *prefix)
{
    build_prefixed_jemalloc(prefix);
    build_host(prefix, "malloc calloc realloc free malloc_usable_size", "prefixed.a");
    return host_start("PREFIX=%s SECOND_MALLOC=malloc ./host", prefix);
}

/* A thread that has just answered may not be waiting yet. */
static json_t *ask_at_rest(pid_t pid, const char *command)
{
    json_t *result = NULL;
    eventually((result = ask(pid, "%s", command), strstr(notes_of(result), "thread") == NULL));
    return result;
}

static const json_t *second_heap(const json_t *result, const char *allocator)
{
    ck_assert_msg(strcmp(json_get_text(result, "coverage"), "complete") == 0, "%s", shown(result));
    const json_t *heap = json_array_get(json_object_get(result, "heaps"), 1);
    ck_assert_str_eq(json_get_text(heap, "allocator"), allocator);
    return heap;
}

static void assert_sources_agree(pid_t pid, const char *allocator, const json_t *agents)
{
    const json_t *others[] = {ask_at_rest(pid, "leaks --outside"),
                              core_ask(core_by_gcore(pid), "leaks")};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        ck_assert_msg(json_equal(second_heap(others[i], allocator), second_heap(agents, allocator)),
                      "%s", shown(others[i]));
        ck_assert_int_eq(figure(others[i], "leaked_bytes"), figure(agents, "leaked_bytes"));
    }
}

static void assert_never_leaks(struct host *host)
{
    host_ask(host, "churn");
    const char *rounds = getenv("JEMALLOC_ROUNDS");
    size_t listed = 0;
    for (int i = 0; i < (rounds != NULL ? atoi(rounds) : 8) || (listed == 0 && i < 100); i++) {
        json_t *leaks = ask(host->pid, "leaks %s", i % 4 == 3 ? "--outside" : "");
        ck_assert_msg(figure(leaks, "leaked_blocks") == 0, "%s", shown(leaks));
        listed += json_array_size(json_object_get(leaks, "heaps")) == 2;
    }
    ck_assert_uint_gt(listed, 0);
    ck_assert_int_eq(host_finish(host), 0);
}

START_TEST(a_linked_jemalloc_has_its_exact_blocks_and_leaks)
{
    static const char *const prefixes[] = {"je_", "secret_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct host host = start_linked(prefixes[i]);
        /* Only a block of glibc's points to these. */
        host_ask(&host, "lodge");
        json_t *before = ask_at_rest(host.pid, "leaks");
        ck_assert_int_eq(figure(before, "leaked_blocks"), 0);
        ck_assert_int_eq(figure(second_heap(before, "jemalloc"), "blocks"), LOST);
        int64_t bytes = host_number(&host, "lose");
        json_t *after = ask_at_rest(host.pid, "leaks");
        ck_assert_int_eq(figure(after, "leaked_blocks"), LOST);
        ck_assert_int_eq(figure(after, "leaked_bytes"), bytes);
        ck_assert_int_eq(figure(second_heap(after, "jemalloc"), "bytes"),
                         figure(second_heap(before, "jemalloc"), "bytes") + bytes);
        assert_sources_agree(host.pid, "jemalloc", after);
        assert_contains(hpcmd("%d diagnose", host.pid).out, "Allocated from jemalloc in host");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_cache_that_no_arena_lists_is_found)
{
    struct host host = start_linked("secret_");
    int64_t bytes = host_number(&host, "lose");
    json_t *listed = ask_at_rest(host.pid, "leaks");
    ck_assert_int_eq(host_number(&host, "unlist"), 1);
    json_t *unlisted = ask_at_rest(host.pid, "leaks");
    ck_assert_int_eq(figure(unlisted, "leaked_bytes"), bytes);
    ck_assert(json_equal(second_heap(unlisted, "jemalloc"), second_heap(listed, "jemalloc")));
}

START_TEST(a_second_heap_that_does_not_add_up_is_left_out_with_the_reason)
{
    struct host host = start_linked("je_");
    host_ask(&host, "lose");
    host_ask(&host, "skew");
    json_t *leaks = ask(host.pid, "leaks");
    ck_assert_str_eq(json_get_text(leaks, "coverage"), "partial");
    ck_assert_ptr_nonnull(find_entry(leaks, "unlisted_heaps", "module", "host"));
    assert_contains(notes_of(leaks), "jemalloc in host cannot be walked: it counts");
    ck_assert_int_eq(sum_of(leaks, "heaps", "blocks"), figure(leaks, "blocks"));
    ck_assert_int_eq(figure(leaks, "leaked_blocks"), 0);
}

static void assert_lists_what_is_taken(const char *settings, const char *library,
                                       const char *allocator)
{
    struct host host = host_start("%s " HOSTS "other_heaps", settings);
    ck_assert_uint_eq(json_array_size(json_object_get(ask(host.pid, "leaks"), "heaps")), 1);
    host_number(&host, "load %s malloc", library);
    json_t *leaks = ask_at_rest(host.pid, "leaks");
    ck_assert_int_eq(figure(second_heap(leaks, allocator), "blocks"), TAKEN_BLOCKS);
    json_t *resident = json_object_get(second_heap(ask(host.pid, "heaps"), allocator), "resident");
    assert_near(figure(resident, "in_use_bytes"), 17 * MIB, MIB);
    /* The stack may still have the last few. */
    assert_near(figure(leaks, "leaked_blocks"), TAKEN_BLOCKS, 8);
    assert_sources_agree(host.pid, allocator, leaks);
}

START_TEST(a_jemalloc_that_is_opened_later_is_listed)
{
    assert_lists_what_is_taken("GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192",
                               JEMALLOC->library, "jemalloc");
}

START_TEST(glibcs_heap_is_listed_under_a_preloaded_jemalloc)
{
    assert_lists_what_is_taken(text("LD_PRELOAD=%s", JEMALLOC->library), "libc.so.6", "glibc");
}

START_TEST(a_busy_stripped_jemalloc_has_no_false_leak)
{
    struct host host = start_linked("secret_");
    assert_never_leaks(&host);
}

/* Its threads live briefly, so a snapshot often meets one that is emptying its cache. */
START_TEST(a_busy_glibc_in_second_place_has_no_false_leak)
{
    build_host("__libc_", "malloc calloc realloc free", "-DTHREAD_STEPS=1000");
    struct host host = host_start("LD_PRELOAD=%s ./host", JEMALLOC->library);
    assert_never_leaks(&host);
}

int main(void)
{
    return RUN_TESTS(
        a_linked_jemalloc_has_its_exact_blocks_and_leaks, a_cache_that_no_arena_lists_is_found,
        a_second_heap_that_does_not_add_up_is_left_out_with_the_reason,
        a_jemalloc_that_is_opened_later_is_listed, glibcs_heap_is_listed_under_a_preloaded_jemalloc,
        a_busy_stripped_jemalloc_has_no_false_leak, a_busy_glibc_in_second_place_has_no_false_leak);
}

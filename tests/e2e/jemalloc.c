/* jemalloc's heap is walked whole, against a host's ledger and jemalloc's own count.
 * An argument names another libjemalloc.so.2 than the system's. JEMALLOC_ROUNDS says how often
 * the busy host is examined.
 */
#include <stdlib.h>

#include "tests/support/allocators.h"
#include "tests/support/services.h"
#include "tests/support/visualvm.h"

enum {
    LOST = 300 /* as in hosts/jemalloc_heap.c */
};

static const char *library = LIBRARIES "libjemalloc.so.2";

static struct host start(const char *settings)
{
    return host_start("%s LD_PRELOAD=%s " HOSTS "jemalloc_heap", settings, library);
}

static json_t *ask_complete(pid_t pid, const char *command)
{
    json_t *result = ask(pid, "%s", command);
    ck_assert_msg(strcmp(json_get_text(result, "coverage"), "complete") == 0, "%s", shown(result));
    return result;
}

/* A thread that has just answered may not be waiting yet. */
static json_t *ask_at_rest(pid_t pid, const char *command)
{
    json_t *result = NULL;
    eventually((unlink("out.hprof"), result = ask_complete(pid, command),
                strstr(notes_of(result), "inside jemalloc") == NULL));
    return result;
}

static void assert_leaks(pid_t pid, int64_t blocks, int64_t bytes)
{
    json_t *leaks = ask_at_rest(pid, "leaks");
    ck_assert_msg(figure(leaks, "leaked_blocks") == blocks, "%s", shown(leaks));
    ck_assert_int_eq(figure(leaks, "leaked_bytes"), bytes);
}

static void assert_finds_the_lost(struct host *host)
{
    assert_leaks(host->pid, 0, 0);
    assert_leaks(host->pid, LOST, host_number(host, "lose"));
}

static bool is_allocated_later(const uint64_t *addresses, int64_t first, int64_t count)
{
    bool found = false;
    for (int64_t i = first + 1; i < count; i++) {
        found = found || addresses[i] == addresses[first];
    }
    return found;
}

START_TEST(the_dump_has_the_hosts_blocks_and_none_that_it_freed)
{
    struct host host = start("");
    json_t *before = ask_at_rest(host.pid, "heap_histogram");
    int64_t count = host_number(&host, "plant");
    json_t *result = ask_at_rest(host.pid, "heap_dump out.hprof");
    ck_assert_int_eq(figure(result, "heap_in_use_bytes"), host_number(&host, "allocated"));
    ck_assert_int_gt(figure(result, "cached_bytes"), 100 * KIB);
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_eq(dump.blocks.count, figure(result, "blocks"));
    uint64_t *addresses = calloc(count, sizeof *addresses);
    int64_t *sizes = calloc(count, sizeof *sizes);
    int64_t live = 0;
    for (int64_t i = 0; i < count; i++) {
        char *rest = NULL;
        addresses[i] = strtoull(host_ask(&host, text("entry %ld", i)), &rest, 10);
        sizes[i] = atoll(rest);
        live += sizes[i] > 0;
    }
    int64_t reused = 0;
    for (int64_t i = 0; i < count; i++) {
        const struct seen_block *block = seen_block(&dump, addresses[i]);
        if (sizes[i] > 0) {
            ck_assert_ptr_nonnull(block);
            ck_assert_int_eq(block->size, sizes[i]);
        } else {
            reused += block != NULL && !is_allocated_later(addresses, i, count);
        }
    }
    ck_assert_int_eq(reused, 0);
    /* For each of the two threads, glibc allocates a block, and jemalloc 5.2 another. */
    bool is_old = strstr(hpcmd("%d malloc_info", host.pid).out, "jemalloc 5.2") != NULL;
    ck_assert_int_eq(figure(result, "blocks") - figure(before, "blocks"), live + (is_old ? 4 : 2));
    free(addresses);
    free(sizes);
}

START_TEST(lost_blocks_are_found_exactly_whatever_the_settings)
{
    static const char *const settings[] = {"",
                                           "tcache:false",
                                           "background_thread:true,dirty_decay_ms:0",
                                           "retain:false,narenas:1",
                                           "dss:primary",
                                           "slab_sizes:32-128:3",
                                           "metadata_thp:always,lg_tcache_max:19",
                                           "percpu_arena:percpu,junk:true"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct host host = start(text("MALLOC_CONF=%s", settings[i]));
        assert_finds_the_lost(&host);
        host_ask(&host, "plant");
        ask_at_rest(host.pid, "holders");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(jemallocs_own_profiler_makes_no_leak)
{
    struct host host = start("MALLOC_CONF=prof:true,lg_prof_sample:14,abort_conf:true");
    host_ask(&host, "plant");
    assert_leaks(host.pid, 0, 0);
}

START_TEST(a_first_arena_with_the_programs_hooks_is_walked_but_not_purged)
{
    struct host host = start("MALLOC_CONF=dirty_decay_ms:-1");
    host_ask(&host, "hook");
    assert_finds_the_lost(&host);
    ask(host.pid, "trim");
    ck_assert_int_gt(part(ask(host.pid, "malloc_info"), "own", "dirty_bytes"), 200 * KIB);
    ck_assert_int_eq(figure(ask(host.pid, "trim --dry-run"), "reclaimable_bytes"), 0);
}

START_TEST(the_caches_of_a_parents_threads_are_no_leaks_in_its_child)
{
    struct host host = start("");
    host_ask(&host, "plant");
    assert_leaks((pid_t)host_number(&host, "fork"), 0, 0);
}

START_TEST(a_prefixed_jemalloc_inside_the_program_is_walked_beside_another)
{
    static const char *const prefixes[] = {"je_", "_rjem_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        build_prefixed_jemalloc(prefixes[i]);
        struct outcome outcome =
            shell("p=%s; cc -O1 -D_GNU_SOURCE -I" SOURCE_DIR " " SOURCE_DIR
                  "/tests/hosts/jemalloc_heap.c -rdynamic -Wl,-u,${p}malloc prefixed.a $(for f in "
                  "malloc free calloc realloc malloc_usable_size; do echo -Wl,--defsym=$f=$p$f; "
                  "done) -pthread -lm -o host",
                  prefixes[i]);
        ck_assert_msg(outcome.status == 0, "%s", outcome.err);
        /* The second is glibc's malloc, or the valloc() of another jemalloc. */
        struct host host =
            host_start("PREFIX=%s SECOND_MALLOC=%s LD_PRELOAD=%s ./host", prefixes[i],
                       i == 0 ? "__libc_malloc" : "valloc", i == 0 ? "" : library);
        host_ask(&host, "lodge");
        assert_finds_the_lost(&host);
    }
}

START_TEST(a_busy_host_has_no_false_leak_and_shows_true_ones)
{
    struct host host = start("MALLOC_CONF=background_thread:true");
    host_ask(&host, "churn");
    const char *rounds = getenv("JEMALLOC_ROUNDS");
    size_t noted = 0;
    for (int i = 0; i < (rounds != NULL ? atoi(rounds) : 15); i++) {
        json_t *leaks = ask_complete(host.pid, "leaks");
        ck_assert_msg(figure(leaks, "leaked_blocks") == 0, "%s", shown(leaks));
        noted += strstr(notes_of(leaks), "inside jemalloc") != NULL;
    }
    ck_assert_uint_gt(noted, 0);
    host_ask(&host, "lose");
    int64_t leaked = figure(ask_complete(host.pid, "leaks"), "leaked_blocks");
    ck_assert_int_le(leaked, LOST);
    ck_assert_int_gt(leaked, 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_busy_threads_cache_shares_nothing_with_its_true_holder)
{
    struct host host = start("");
    host_ask(&host, "linger");
    json_t *holders = NULL;
    eventually(strstr(notes_of(holders = ask_complete(host.pid, "holders")), "inside jemalloc") !=
               NULL);
    ck_assert_int_eq(figure(named(holders, "holders", "stock"), "retained_bytes"), MIB);
    ck_assert_int_eq(host_finish(&host), 0);
}

static void assert_falls_back(pid_t pid, const char *reason)
{
    assert_unsupported(pid, "leaks", "jemalloc");
    assert_contains(hpcmd("%d leaks", pid).err, reason);
    assert_contains(hpcmd("%d leaks", pid).err, "profile_start --interval 0");
    ask(pid, "profile_start --interval 0");
    json_t *leaks = ask(pid, "leaks");
    ck_assert_str_eq(json_get_text(leaks, "coverage"), "tracked");
    assert_contains(notes_of(leaks), reason);
    ck_assert_int_eq(figure(leaks, "leaked_blocks"), 0);
}

START_TEST(a_heap_that_does_not_add_up_falls_back_to_the_record)
{
    struct host host = start("");
    host_ask(&host, "skew");
    assert_falls_back(host.pid, "bytes as active, and the walk found");
}

START_TEST(a_descriptor_with_a_misaligned_address_is_damage)
{
    struct host host = start("");
    host_ask(&host, "shift");
    assert_falls_back(host.pid, "or are damaged");
}

START_TEST(a_jemalloc_that_hides_its_arenas_is_searched_for_them)
{
    ck_assert_int_eq(shell("LC_ALL=C sed s/pactivep/pactiveq/g %s >libold.so", library).status, 0);
    struct host host = host_start("LD_PRELOAD=./libold.so " HOSTS "jemalloc_heap");
    assert_finds_the_lost(&host);
}

START_TEST(redis_is_seen_whole_and_has_no_leak)
{
    struct service redis = service_start_redis();
    const char *fill = "redis-cli -s socket eval \"for i = 1, 10000 do "
                       "redis.call('setrange', '%c' .. i, 3000, 'x') end\" 0";
    ck_assert_int_eq(shell(fill, 'a').status, 0);
    json_t *histogram = ask_complete(redis.pid, "heap_histogram");
    ck_assert_int_ge(figure(named(histogram, "types", "malloc(3072)"), "blocks"), 10000);
    json_t *dump = ask_complete(redis.pid, "heap_dump out.hprof");
    assert_near(figure(dump, "heap_in_use_bytes"),
                figure(ask(redis.pid, "malloc_info"), "in_use_bytes"), 256 * KIB);
    ck_assert_int_gt(sum_of(ask_complete(redis.pid, "holders"), "holders", "retained_bytes"),
                     28 * MIB);
    ck_assert_ptr_null(find_entry(ask_complete(redis.pid, "diagnose"), "findings", "kind", "leak"));
    assert_leaks(redis.pid, 0, 0);
    ask(redis.pid, "profile_start --interval 0");
    ck_assert_int_eq(shell(fill, 'b').status, 0);
    assert_leaks(redis.pid, 0, 0);
    assert_contains(hpcmd("%d profile_dump", redis.pid).out, "setrangeCommand");
    ck_assert_int_eq(shell("%s", redis.request).status, 0);
    service_stop(&redis);
}

int main(int argc, char **argv)
{
    library = argc > 1 ? argv[1] : library;
    return RUN_TESTS(
        the_dump_has_the_hosts_blocks_and_none_that_it_freed,
        lost_blocks_are_found_exactly_whatever_the_settings, jemallocs_own_profiler_makes_no_leak,
        a_first_arena_with_the_programs_hooks_is_walked_but_not_purged,
        the_caches_of_a_parents_threads_are_no_leaks_in_its_child,
        a_prefixed_jemalloc_inside_the_program_is_walked_beside_another,
        a_busy_host_has_no_false_leak_and_shows_true_ones,
        a_busy_threads_cache_shares_nothing_with_its_true_holder,
        a_heap_that_does_not_add_up_falls_back_to_the_record,
        a_descriptor_with_a_misaligned_address_is_damage,
        a_jemalloc_that_hides_its_arenas_is_searched_for_them, redis_is_seen_whole_and_has_no_leak);
}

/* mimalloc's heap is walked whole, against a host's ledger.
 * An argument names another library than the system's. MIMALLOC_ROUNDS says how often the busy host
 * is examined.
 */
#include <stdlib.h>

#include "tests/support/allocators.h"
#include "tests/support/cores.h"
#include "tests/support/visualvm.h"

enum {
    LOST = 300 /* as in hosts/mimalloc_heap.c */
};

static const char *library = LIBRARIES "libmimalloc.so.2";

static struct host start(const char *settings)
{
    return host_start("%s LD_PRELOAD=%s " HOSTS "mimalloc_heap", settings, library);
}

static json_t *complete(json_t *result)
{
    ck_assert_msg(strcmp(json_get_text(result, "coverage"), "complete") == 0, "%s", shown(result));
    return result;
}

static void assert_leaks(json_t *leaks, int64_t blocks, int64_t bytes)
{
    ck_assert_msg(figure(complete(leaks), "leaked_blocks") == blocks, "%s", shown(leaks));
    ck_assert_int_eq(figure(leaks, "leaked_bytes"), bytes);
}

static void assert_finds_the_lost(struct host *host)
{
    assert_leaks(ask(host->pid, "leaks"), 0, 0);
    int64_t bytes = host_number(host, "lose");
    assert_leaks(ask(host->pid, "leaks"), LOST, bytes);
}

/* An aligned allocation may lie inside its block. */
static const struct seen_block *block_around(const struct seen_dump *dump, uint64_t address)
{
    size_t rank = ARRAY_RANK(&dump->blocks, address);
    const struct seen_block *block = rank > 0 ? &dump->blocks.items[rank - 1] : NULL;
    return block != NULL && address - block->id < (uint64_t)block->size ? block : NULL;
}

START_TEST(the_dump_has_the_hosts_blocks_and_none_that_it_freed)
{
    struct host host = start("");
    int64_t before = figure(ask(host.pid, "heap_histogram"), "blocks");
    int64_t count = host_number(&host, "plant");
    json_t *result = complete(ask(host.pid, "heap_dump out.hprof"));
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_eq(dump.blocks.count, figure(result, "blocks"));
    int64_t live = 0;
    for (int64_t i = 0; i < count; i++) {
        char *rest = NULL;
        uint64_t address = strtoull(host_ask(&host, text("entry %ld", i)), &rest, 10);
        const struct seen_block *block = block_around(&dump, address);
        ck_assert_msg((block != NULL) == (atoll(rest) > 0), "entry %ld, of%s bytes", i, rest);
        if (block != NULL) {
            ck_assert_int_eq(block->id + block->size - address, atoll(rest));
            live++;
        }
    }
    /* glibc allocates a block for each of the two threads, and mimalloc up to 4 for the heap. */
    ck_assert_int_ge(figure(result, "blocks") - before, live + 2);
    ck_assert_int_le(figure(result, "blocks") - before, live + 6);
    assert_leaks(ask(host.pid, "leaks"), 0, 0);
}

START_TEST(lost_blocks_are_found_exactly_whatever_the_settings)
{
    static const char *const settings[] = {"",
                                           NO_DECAY "MIMALLOC_PURGE_DELAY=-1",
                                           "MIMALLOC_DECOMMIT_DELAY=0 MIMALLOC_PURGE_DELAY=0",
                                           NO_DECAY "MIMALLOC_RESERVE_OS_MEMORY=256M",
                                           "MIMALLOC_DISALLOW_ARENA_ALLOC=1",
                                           "MIMALLOC_EAGER_COMMIT=0 MIMALLOC_ARENA_EAGER_COMMIT=0"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct host host = start(settings[i]);
        assert_finds_the_lost(&host);
        host_ask(&host, "plant");
        complete(ask(host.pid, "holders"));
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_core_and_a_look_from_outside_show_the_same)
{
    struct host host = start("MIMALLOC_ARENA_RESERVE=64M");
    int64_t bytes = host_number(&host, "lose");
    json_t *outside = ask(host.pid, "leaks --outside");
    assert_leaks(outside, LOST, bytes);
    json_t *core = core_ask(core_by_gcore(host.pid), "leaks");
    /* This one is partial if the library has no build id, as conda-forge's have not. */
    ck_assert_int_eq(figure(core, "leaked_blocks"), LOST);
    ck_assert_int_eq(figure(core, "leaked_bytes"), bytes);
    ck_assert_int_eq(figure(core, "blocks"), figure(outside, "blocks"));
    host_ask(&host, "plant");
    json_t *inside = ask(host.pid, "heap_histogram");
    outside = complete(ask(host.pid, "heap_histogram --outside"));
    ck_assert_int_eq(figure(outside, "bytes"), figure(inside, "bytes"));
}

START_TEST(a_copy_that_is_opened_beside_glibc_is_walked_too)
{
    struct host host = host_start("LIBRARY=%s " HOSTS "mimalloc_heap", library);
    assert_finds_the_lost(&host);
}

START_TEST(a_busy_host_has_no_false_leak_and_shows_true_ones)
{
    struct host host = start("");
    host_ask(&host, "churn");
    const char *rounds = getenv("MIMALLOC_ROUNDS");
    for (int i = 0; i < (rounds != NULL ? atoi(rounds) : 8); i++) {
        assert_leaks(ask(host.pid, "leaks"), 0, 0);
    }
    host_ask(&host, "lose");
    int64_t leaked = figure(complete(ask(host.pid, "leaks")), "leaked_blocks");
    ck_assert_int_le(leaked, LOST);
    ck_assert_int_gt(leaked, 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(one_damaged_page_is_noted_and_many_are_refused)
{
    struct host host = start("");
    host_ask(&host, "damage 1");
    json_t *leaks = ask(host.pid, "leaks");
    assert_leaks(leaks, 0, 0);
    assert_contains(notes_of(leaks), "1 of mimalloc's pages was being changed or damaged");
    host = start("");
    host_ask(&host, "damage 20");
    struct outcome outcome = hpcmd("%d leaks", host.pid);
    assert_contains(text("%s%s", outcome.out, outcome.err), "disagree with their counts");
}

START_TEST(a_link_that_is_yet_to_be_written_makes_no_false_leak)
{
    struct host host = start("");
    host_ask(&host, "mislead");
    json_t *leaks = ask(host.pid, "leaks");
    assert_leaks(leaks, 0, 0);
    assert_contains(notes_of(leaks), "being changed or damaged");
}

START_TEST(a_page_with_a_shared_file_in_it_is_not_read)
{
    struct host host = host_start("LIBRARY=%s " HOSTS "mimalloc_heap", library);
    host_ask(&host, "share");
    json_t *leaks = ask(host.pid, "leaks");
    ck_assert_str_eq(json_get_text(leaks, "coverage"), "partial");
    assert_contains(notes_of(leaks), "is mapped into one of its pages");
}

START_TEST(the_strings_of_a_python_are_seen)
{
    struct host host =
        host_start("PYTHONMALLOC=malloc LD_PRELOAD=%s /usr/bin/python3 -c 'import sys\n"
                   "kept = [bytes(3000) for _ in range(10000)]\n"
                   "print(\"ready\", flush=True)\n"
                   "sys.stdin.read()'",
                   "libmimalloc.so.2");
    json_t *histogram = complete(ask(host.pid, "heap_histogram"));
    /* The interpreter has small ones of its own. */
    assert_near(figure(named(histogram, "types", "bytes"), "bytes"), 10000 * 3072, 50 * 3072);
    ck_assert_int_lt(figure(histogram, "unexamined_bytes"), MIB);
    assert_leaks(ask(host.pid, "leaks"), 0, 0);
}

int main(int argc, char **argv)
{
    library = argc > 1 ? argv[1] : library;
    return RUN_TESTS(the_dump_has_the_hosts_blocks_and_none_that_it_freed,
                     lost_blocks_are_found_exactly_whatever_the_settings,
                     a_core_and_a_look_from_outside_show_the_same,
                     a_copy_that_is_opened_beside_glibc_is_walked_too,
                     a_busy_host_has_no_false_leak_and_shows_true_ones,
                     one_damaged_page_is_noted_and_many_are_refused,
                     a_link_that_is_yet_to_be_written_makes_no_false_leak,
                     a_page_with_a_shared_file_in_it_is_not_read, the_strings_of_a_python_are_seen);
}

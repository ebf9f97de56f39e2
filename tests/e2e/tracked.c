/* Dumps from the profiler's record, on allocators that cannot be walked. */
#include "tests/support/allocators.h"
#include "tests/support/visualvm.h"

static const struct subject unwalked[] = {
    {.name = "tcmalloc", .library = BUMP_TCMALLOC, .counts_blocks = true},
    {.name = "bump_malloc", .library = BUMP_MALLOC},
};
#define UNWALKED_END (unwalked + COUNT_OF(unwalked))

START_TEST(without_a_record_the_error_says_how_to_start_one)
{
    static const char *const commands[] = {"heap_dump out", "heap_histogram", "leaks", "holders"};
    for (size_t i = 0; i < COUNT_OF(unwalked); i++) {
        struct host host = subject_start(&unwalked[i]);
        for (size_t j = 0; j < COUNT_OF(commands); j++) {
            assert_unsupported(host.pid, commands[j], unwalked[i].name);
        }
        assert_contains(hpcmd("%d leaks", host.pid).err, "profile_start --interval 0");
    }
}

/* As in hosts/recorded.c. */
enum {
    NODES = 2000,
    NODE_BYTES = 40,
    LOST = 2000,
    LARGE_BYTES = 1 << 20
};

static struct host start_recorded(const char *library, const char *options)
{
    return host_start("HPCMD_OPTIONS=%s LD_PRELOAD=%s:" AGENT " " HOSTS "recorded", options,
                      library);
}

/* Stale words in the allocator's own memory hide some. */
static void assert_only_the_lost_leak(pid_t pid)
{
    json_t *leaks = ask(pid, "leaks");
    json_t *group = named(leaks, "groups", "malloc(200)");
    ck_assert_msg(figure(leaks, "leaked_blocks") == figure(group, "blocks"), "%s", shown(leaks));
    ck_assert_int_le(figure(group, "blocks"), LOST);
    ck_assert_int_ge(figure(group, "blocks"), LOST * 3 / 4);
    assert_contains(shown(json_object_get(group, "sites")), "lose");
}

static void assert_partial(const json_t *result, const char *coverage, bool has_share)
{
    ck_assert_str_eq(json_get_text(result, "coverage"), coverage);
    assert_contains(notes_of(result), text("coverage is %s", coverage));
    assert_contains(notes_of(result), has_share ? "% of the" : "an unknown share");
    ck_assert_int_eq(json_object_get(result, "coverage_percent") != NULL, has_share);
}

static double percent(const json_t *result)
{
    return json_number_value(json_object_get(result, "coverage_percent"));
}

static void assert_graph(struct host *host, const json_t *result)
{
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_eq(dump.blocks.count, figure(result, "blocks"));
    ck_assert_int_eq(dump.bytes, figure(result, "bytes"));
    /* The size and the pointers of the first node, the large block, the odd one and the empty. */
    const int64_t shapes[][2] = {{NODE_BYTES, 1}, {LARGE_BYTES, 2}, {16, 0}, {8, 0}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const struct seen_block *block = seen_block(&dump, host_number(host, "address %zu", i));
        ck_assert_ptr_nonnull(block);
        ck_assert_int_eq(block->size, shapes[i][0]);
        ck_assert_int_eq(block->pointers, shapes[i][1]);
    }
}

START_TEST(a_profile_from_the_start_gives_the_graph_and_the_leaks)
{
    for (const struct subject *subject = unwalked; subject < UNWALKED_END; subject++) {
        struct host host = start_recorded(subject->library, "profile=0");
        host_ask(&host, "build");
        json_t *dump = ask(host.pid, "heap_dump out.hprof");
        assert_partial(dump, "tracked", subject->counts_blocks);
        ck_assert(!subject->counts_blocks || percent(dump) > 50);
        assert_graph(&host, dump);
        assert_partial(ask(host.pid, "heap_histogram"), "tracked", subject->counts_blocks);
        json_t *histogram = ask(host.pid, "heap_histogram --no-types");
        assert_partial(histogram, "tracked", subject->counts_blocks);
        ck_assert_int_eq(figure(named(histogram, "types", "malloc(40)"), "blocks"), NODES);
        json_t *holders = ask(host.pid, "holders");
        assert_partial(holders, "tracked", subject->counts_blocks);
        ck_assert_int_ge(sum_of(holders, "holders", "retained_bytes"),
                         LARGE_BYTES + NODES * NODE_BYTES);
        json_t *verdict = ask(host.pid, "diagnose");
        assert_partial(verdict, "tracked", subject->counts_blocks);
        ck_assert_ptr_null(find_entry(verdict, "findings", "kind", "healthy"));
        const char *texts[] = {hpcmd("%d leaks", host.pid).out, hpcmd("analyze out.hprof").out};
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            assert_contains(texts[i], "No leaks found in the part");
            assert_contains(texts[i], "coverage is tracked");
        }
        host_ask(&host, "lose");
        assert_only_the_lost_leak(host.pid);
        ck_assert_ptr_nonnull(find_entry(ask(host.pid, "diagnose"), "findings", "kind", "leak"));
        ck_assert_int_eq(host_finish(&host), 0);
        unlink("out.hprof");
    }
}

START_TEST(blocks_held_from_before_the_profile_are_no_leaks)
{
    for (const struct subject *subject = unwalked; subject < UNWALKED_END; subject++) {
        struct host host = host_start("LD_PRELOAD=%s " HOSTS "recorded", subject->library);
        ask(host.pid, "profile_start --interval 0");
        host_ask(&host, "adopt");
        json_t *leaks = ask(host.pid, "leaks");
        assert_partial(leaks, "tracked", subject->counts_blocks);
        assert_contains(notes_of(leaks), subject->name);
        ck_assert_int_eq(figure(leaks, "blocks"), NODES);
        ck_assert_int_eq(figure(leaks, "leaked_blocks"), 0);
        host_ask(&host, "lose");
        assert_only_the_lost_leak(host.pid);
        if (!subject->counts_blocks) {
            assert_partial(ask(host.pid, "heap_dump out.hprof"), "tracked", false);
            assert_partial(ask(host.pid, "heap_histogram"), "tracked", false);
            assert_partial(ask(host.pid, "holders"), "tracked", false);
            assert_partial(ask(host.pid, "diagnose"), "tracked", false);
        }
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_sampled_heap_says_how_little_it_saw)
{
    for (const struct subject *subject = unwalked; subject < UNWALKED_END; subject++) {
        struct host host = start_recorded(subject->library, "profile=4096");
        host_ask(&host, "adopt");
        json_t *leaks = ask(host.pid, "leaks");
        assert_partial(leaks, "sampled", subject->counts_blocks);
        ck_assert_int_gt(figure(leaks, "blocks"), 0);
        ck_assert_int_lt(figure(leaks, "blocks"), NODES / 10);
        ck_assert_int_eq(figure(leaks, "leaked_blocks"), 0);
        if (subject->counts_blocks) {
            int64_t in_use = figure(ask(host.pid, "malloc_info"), "in_use_bytes");
            ck_assert_double_eq_tol(percent(leaks),
                                    100.0 * (double)figure(leaks, "bytes") / (double)in_use, 1);
        }
        host_ask(&host, "lose");
        leaks = ask(host.pid, "leaks");
        ck_assert_int_eq(figure(named(leaks, "groups", "malloc(200)"), "blocks"),
                         figure(leaks, "leaked_blocks"));
    }
}

START_TEST(a_block_freed_unseen_gives_way_to_newer_ones)
{
    struct host host = start_recorded(BUMP_TCMALLOC, "profile=0");
    ck_assert_int_gt(host_number(&host, "overlap"), 0);
    json_t *histogram = ask(host.pid, "heap_histogram");
    ck_assert_int_eq(figure(named(histogram, "types", "malloc(2048)"), "blocks"), NODES);
    ck_assert_ptr_null(find_entry(histogram, "types", "name", "malloc(1048576)"));
    ck_assert_int_eq(figure(ask(host.pid, "leaks"), "leaked_blocks"), 0);
}

START_TEST(a_busy_host_has_no_false_leaks)
{
    for (const struct subject *subject = unwalked; subject < UNWALKED_END; subject++) {
        struct host host = start_recorded(subject->library, "profile=0");
        host_ask(&host, "churn");
        for (int i = 0; i < 5; i++) {
            json_t *leaks = ask(host.pid, "leaks");
            ck_assert_msg(figure(leaks, "leaked_blocks") == 0, "%s", shown(leaks));
        }
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(an_allocator_inside_the_program_is_walked_and_not_recorded)
{
    build_any_malloc(LIBRARIES "libjemalloc_pic.a");
    struct host host = host_start("HPCMD_OPTIONS=profile=0 " PRELOAD "./host");
    json_t *leaks = ask(host.pid, "leaks");
    ck_assert_str_eq(json_get_text(leaks, "coverage"), "complete");
    ck_assert_ptr_nonnull(find_entry(leaks, "heaps", "allocator", "jemalloc"));
}

START_TEST(an_unknown_allocator_inside_the_program_has_no_record_to_trust)
{
    build_any_malloc("-fno-builtin " SOURCE_DIR "/tests/hosts/bump_malloc.c");
    struct host host = host_start("HPCMD_OPTIONS=profile=0 " PRELOAD "./host");
    assert_unsupported(host.pid, "leaks", "host inside the program");
}

int main(void)
{
    return RUN_TESTS(without_a_record_the_error_says_how_to_start_one,
                     a_profile_from_the_start_gives_the_graph_and_the_leaks,
                     blocks_held_from_before_the_profile_are_no_leaks,
                     a_sampled_heap_says_how_little_it_saw,
                     a_block_freed_unseen_gives_way_to_newer_ones, a_busy_host_has_no_false_leaks,
                     an_allocator_inside_the_program_is_walked_and_not_recorded,
                     an_unknown_allocator_inside_the_program_has_no_record_to_trust);
}

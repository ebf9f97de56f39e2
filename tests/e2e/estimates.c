/* Results say what they estimate, and what they did not examine. */
/* also: sanitized */
#include "tests/support/made_heap.h"

static void check_site(const json_t *holder, size_t rank, const char *function, int64_t bytes,
                       int64_t slack)
{
    json_t *site = json_array_get(json_object_get(holder, "sites"), rank);
    ck_assert_str_eq(json_get_text(json_array_get(json_object_get(site, "frames"), 0), "function"),
                     function);
    assert_near(figure(site, "bytes"), bytes, slack);
    ck_assert(json_get_flag(site, "estimated"));
    ck_assert_int_le(figure(site, "samples"), figure(site, "blocks"));
}

static void check_sites(const json_t *result)
{
    json_t *holder = named(result, "holders", "list");
    /* Six standard deviations. */
    check_site(holder, 0, "add_often", 75000000, 13000000);
    check_site(holder, 1, "add_seldom", 25000000, 8000000);
    check_site(holder, 2, "add_large", 8 << 20, 4096);
    int64_t sum = 0;
    for (size_t i = 0; i < 3; i++) {
        sum += figure(json_array_get(json_object_get(holder, "sites"), i), "bytes");
    }
    ck_assert_int_le(sum, figure(holder, "retained_bytes"));
}

START_TEST(a_holders_sites_are_scaled_to_what_was_allocated)
{
    struct host host = host_start(PRELOAD HOSTS "uneven_sites");
    ask(host.pid, "profile_start --interval 64k");
    host_ask(&host, "go");
    check_sites(ask(host.pid, "holders"));
    assert_contains(hpcmd("%d holders", host.pid).out, " sampled), allocated by:");
    ask(host.pid, "heap_dump heap.hprof");
    check_sites(analyzed("heap.hprof"));
}
END_TEST

/* A list of 100 blocks, of which 10 are samples. */
static json_t *analyze_with_notes(const char *first, const char *second)
{
    struct made_heap heap = made_heap_new();
    struct heap_type sampled = {.name = "", .small_sizes = heap_size_bit(64)};
    ck_assert(ARRAY_PUSH(&sampled.frames, (struct heap_frame){0x1000, "make"}));
    ck_assert(ARRAY_PUSH(&heap.catalog.types, sampled));
    uint64_t last = 0;
    for (size_t i = 0; i < 100; i++) {
        uint64_t address = made_block(&heap, 64, i % 10 == 0 ? 2 : 0, REACH_LIVE);
        if (i > 0) {
            made_pointer(&heap, i, 0, last);
        }
        last = address;
    }
    made_global(&heap, "list", last);
    ck_assert(ARRAY_PUSH(&heap.catalog.notes, text("%s", first)) &&
              ARRAY_PUSH(&heap.catalog.notes, text("%s", second)));
    made_write(&heap, "made.hprof");
    json_t *result = analyzed("made.hprof");
    shell("mv made.hprof last.hprof");
    return result;
}

static json_t *first_site(const json_t *result)
{
    return json_array_get(json_object_get(named(result, "holders", "list"), "sites"), 0);
}

START_TEST(sites_stay_within_their_holder_and_are_bare_without_an_interval)
{
    json_t *result = analyze_with_notes("figure: interval_bytes=524288", "other");
    assert_near(figure(first_site(result), "blocks"), 100, 1);
    ck_assert_int_le(figure(first_site(result), "bytes"), 6400);
    ck_assert_int_eq(figure(first_site(result), "samples"), 10);
    result = analyze_with_notes("some", "other");
    ck_assert_int_eq(figure(first_site(result), "blocks"), 10);
    ck_assert(!json_get_flag(first_site(result), "estimated"));
    assert_contains(notes_of(result), "bare samples");
}
END_TEST

START_TEST(a_dump_tells_what_was_not_examined)
{
    json_t *result = analyze_with_notes("figure: unexamined_bytes=3145728", "figure: bytes=1");
    ck_assert_int_eq(figure(result, "unexamined_bytes"), 3145728);
    ck_assert_int_eq(figure(result, "bytes"), 6400);
    ck_assert_str_eq(json_get_text(result, "coverage"), "complete");
    const char *shown_text = hpcmd("analyze last.hprof").out;
    assert_contains(shown_text, "Not examined: 3.0 MiB");
    ck_assert_ptr_null(strstr(shown_text, "figure:"));
    result = analyze_with_notes("figure: unexamined_bytes=1", "coverage is partial: jemalloc");
    ck_assert_str_eq(json_get_text(result, "coverage"), "partial");
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_holders_sites_are_scaled_to_what_was_allocated,
                     sites_stay_within_their_holder_and_are_bare_without_an_interval,
                     a_dump_tells_what_was_not_examined);
}

/* What holds a block and who allocated it, as one answer. */
/* also: sanitized */
#include "tests/support/made_heap.h"
#include "tests/support/visualvm.h"

static struct host start_profiled(void)
{
    struct host host = host_start(HOSTS "origins");
    ask(host.pid, "profile_start --interval 0");
    host_ask(&host, "more");
    return host;
}

static json_t *site_at(const json_t *entry, size_t index)
{
    json_t *site = json_array_get(json_object_get(entry, "sites"), index);
    ck_assert_msg(site != NULL, "no site %zu in %.2000s", index, json_dumps(entry, 0));
    return site;
}

static const json_t *frame_at(const json_t *site, size_t depth)
{
    return json_array_get(json_object_get(site, "frames"), depth);
}

static void assert_site(const json_t *site, const char *function, int64_t size, bool inferred)
{
    ck_assert_str_eq(json_get_text(frame_at(site, 0), "function"), function);
    ck_assert_str_eq(json_get_text(frame_at(site, 1), "function"), "work");
    ck_assert_str_eq(json_get_text(frame_at(site, 2), "function"), "main");
    /* The profiler splits libc's first mapping, which must not cost it its names. */
    if (ON_WINDOWS) {
        assert_contains(json_dumps(site, 0), "BaseThreadInitThunk");
    } else {
        assert_contains(text("%s %s", json_get_text(frame_at(site, 3), "function"),
                             json_get_text(frame_at(site, 4), "function")),
                        "libc_start_main");
    }
    /* A stale register can hold the last block. */
    assert_near(figure(site, "blocks"), 100, 1);
    ck_assert_int_eq(figure(site, "bytes"), figure(site, "blocks") * size);
    ck_assert(json_get_flag(site, "inferred") == inferred);
}

static void assert_sites(const json_t *leaks, const json_t *holders)
{
    json_t *small = named(leaks, "groups", "malloc(200)");
    assert_near(figure(small, "blocks"), 200, 1);
    assert_site(site_at(small, 0), "lose", 200, false);
    assert_site(site_at(small, 1), "lose", 200, true);
    assert_site(site_at(named(leaks, "groups", "malloc(5000)"), 0), "lose_large", 5000, false);
    json_t *cache = named(holders, "holders", "cache");
    ck_assert_int_eq(figure(json_array_get(json_object_get(cache, "types"), 0), "blocks"), 200);
    assert_site(site_at(named(holders, "owners", "cache"), 0), "remember", 40, false);
    assert_site(site_at(cache, 0), "remember", 40, false);
}

START_TEST(leaks_and_holders_show_who_allocated)
{
    struct host host = start_profiled();
    json_t *holders = ask(host.pid, "holders");
    assert_sites(ask(host.pid, "leaks"), holders);
    assert_contains(
        json_get_text(frame_at(site_at(named(holders, "holders", "cache"), 0), 0), "file"),
        "origins.c");
    assert_contains(hpcmd("%d leaks", host.pid).out,
                    "inferred by type and size):\n      lose at origins.c:");
    assert_contains(hpcmd("%d holders | tr -s ' '", host.pid).out,
                    "allocated by:\n remember at origins.c:");
}
END_TEST

START_TEST(a_path_ends_with_the_stack_of_its_block)
{
    struct host host = start_profiled();
    const char *newest = host_ask(&host, "more");
    assert_contains(hpcmd("%d holders --path %s", host.pid, newest).out, "remember at origins.c:");
}
END_TEST

START_TEST(a_dump_keeps_the_stacks)
{
    struct host host = start_profiled();
    ask(host.pid, "heap_dump out.hprof");
    json_t *analysis = parse(hpcmd("analyze out.hprof --json").out);
    assert_sites(analysis, analysis);
    struct seen_dump dump = visualvm_read("out.hprof");
    const char *name = ON_WINDOWS ? "malloc(40) @ remember" : "struct node @ remember";
    int remembered = 0;
    for (size_t i = 0; i < dump.blocks.count; i++) {
        remembered += strcmp(dump.blocks.items[i].class_name, name) == 0;
    }
    ck_assert_int_eq(remembered, 100);
    ck_assert_int_eq(seen_root(&dump, "global.cache")->retained, 200 * 40);
}
END_TEST

START_TEST(a_dump_keeps_its_notes)
{
    struct host host = host_start(PRELOAD HOSTS "origins unforked");
    assert_contains(hpcmd("%d heap_dump out.hprof", host.pid).out, "MADV_DONTFORK");
    assert_contains(hpcmd("analyze out.hprof").out, "MADV_DONTFORK");
}
END_TEST

START_TEST(without_the_profiler_there_are_no_stacks)
{
    struct host host = start_profiled();
    ask(host.pid, "profile_stop");
    ck_assert_ptr_null(
        json_object_get(named(ask(host.pid, "leaks"), "groups", "malloc(200)"), "sites"));
}
END_TEST

START_TEST(a_stale_link_of_a_free_list_shares_nothing_and_loses_nothing)
{
    struct host host = host_start(PRELOAD HOSTS "origins links");
    json_t *holders = ask(host.pid, "holders");
    ck_assert_int_eq(figure(named(holders, "holders", "cache"), "retained_blocks"), 100);
    ck_assert_int_eq(figure(named(holders, "holders", "bystander"), "retained_bytes"), 72 + 88);
}
END_TEST

int main(void)
{
    return RUN_TESTS(leaks_and_holders_show_who_allocated, a_path_ends_with_the_stack_of_its_block,
                     a_dump_keeps_the_stacks, a_dump_keeps_its_notes,
                     without_the_profiler_there_are_no_stacks,
                     a_stale_link_of_a_free_list_shares_nothing_and_loses_nothing);
}

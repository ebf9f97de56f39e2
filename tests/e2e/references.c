/* Which words keep a block alive: the program's do, and what an attach brings along does not. */
#include "common/array.h"
#include "tests/support/allocators.h"

static void assert_leaks(struct host *host, const char *line, const char *what)
{
    int64_t lost = host_number(host, "%s", line);
    json_t *result = ask(host->pid, "leaks");
    ck_assert_msg(figure(result, "leaked_blocks") == lost, "%s: %s", what, shown(result));
}

static void check_patterns(const char *library)
{
    static const char *const patterns[] = {"16 16",    "16 128",    "100 500",    "400 2000",
                                           "16 65536", "4000 8000", "65536 65536"};
    for (size_t i = 0; i < 4 * COUNT_OF(patterns); i++) {
        const char *command =
            text("LD_PRELOAD=%s:%s " HOSTS "recycled %s %zu %s", library, i % 2 != 0 ? AGENT : "",
                 patterns[i / 4], i / 2, i % 4 >= 2 ? "threaded" : "");
        struct host host = host_start("%s", command);
        assert_leaks(&host, "", command);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(attached_and_preloaded_find_all_that_the_host_lost)
{
    check_patterns("");
}
END_TEST

START_TEST(attached_and_preloaded_find_all_that_the_host_lost_on_jemalloc)
{
    check_patterns(JEMALLOC->library);
}
END_TEST

START_TEST(a_dump_has_no_reference_that_the_marker_left_out)
{
    struct host host = host_start(HOSTS "recycled 16 65536 1 threaded");
    int64_t lost = host_number(&host, "count");
    json_t *holders = ask(host.pid, "holders --top 1000");
    ck_assert_ptr_null(strstr(json_dumps(json_object_get(holders, "holders"), 0), "malloc(1000)"));
    ck_assert_ptr_null(strstr(json_dumps(json_object_get(holders, "holders"), 0), "hpcmd"));
    ck_assert_ptr_null(strstr(json_dumps(json_object_get(holders, "holders"), 0), "report_stream"));
    ask(host.pid, "heap_dump out");
    ck_assert_int_eq(figure(parse(hpcmd("analyze out --json").out), "leaked_blocks"), lost);
}
END_TEST

START_TEST(libraries_that_the_host_loads_neither_leak_nor_hide_leaks)
{
    struct host host = host_start(HOSTS "recycled 16 65536 1 threaded");
    assert_leaks(&host, "load " HOSTS "tls_plugin", "before the attach");
    host = host_start(HOSTS "recycled 16 65536 1 threaded");
    assert_leaks(&host, "", "attached");
    assert_leaks(&host, "load " HOSTS "tls_plugin", "after the attach");
}
END_TEST

START_TEST(the_agents_variables_hold_nothing)
{
    struct host host = host_start(PRELOAD HOSTS "recycled 16 16 1");
    assert_leaks(&host, "tls", "thread-local");
    assert_leaks(&host, "global", "global");
}
END_TEST

START_TEST(the_context_of_a_registered_command_is_held)
{
    struct host host = host_start(PRELOAD HOSTS "recycled 16 16 1");
    assert_leaks(&host, "context", "registered");
    json_t *holder = named(ask(host.pid, "holders"), "holders", "contexts of registered commands");
    ck_assert_int_eq(figure(holder, "retained_bytes"), 54328);
}
END_TEST

START_TEST(a_thread_that_is_not_stopped_holds_the_arguments_of_its_call)
{
    /* A preloaded agent's syscall() would copy the arguments to the stack. */
    struct host host = host_start(HOSTS "recycled 16 16 1");
    host_ask(&host, "write");
    json_t *result = ask(host.pid, "leaks");
    assert_contains(notes_of(result), "were not read");
    ck_assert_msg(figure(result, "leaked_blocks") == host_number(&host, "count"), "%s",
                  shown(result));
}
END_TEST

static void assert_all_shared(const char *shape)
{
    struct host host = host_start(PRELOAD HOSTS "intrusive %s", shape);
    json_t *result = ask(host.pid, "holders");
    int64_t shared = 0;
    size_t i = 0;
    json_t *holder = NULL;
    json_array_foreach (json_object_get(result, "holders"), i, holder) {
        if (strcmp(json_get_text(holder, "kind"), "shared") == 0 &&
            find_entry(holder, "held_by", "name", "table") != NULL) {
            shared += figure(holder, "retained_blocks");
        }
    }
    /* A ring leads back to its head, which the table then shares too. */
    int64_t heads = strstr(shape, "ring ") != NULL;
    ck_assert_msg(shared == host_number(&host, "count") + heads, "%s: %s", shape, shown(result));
    ck_assert_int_eq(figure(named(result, "holders", "table"), "retained_blocks"), 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(pointers_to_last_words_share_their_items)
{
    static const char *const lists[] = {"single", "double", "ring", "double_ring"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        assert_all_shared(lists[i]);
        for (int slot = 0; slot < 5; slot++) {
            assert_all_shared(text("%s %d", lists[i], slot));
        }
    }
    assert_all_shared("array");
    assert_all_shared("backward_double");
    assert_all_shared("queue 0");
    assert_all_shared("queue 1");
}
END_TEST

int main(void)
{
    return RUN_TESTS(attached_and_preloaded_find_all_that_the_host_lost,
                     attached_and_preloaded_find_all_that_the_host_lost_on_jemalloc,
                     a_dump_has_no_reference_that_the_marker_left_out,
                     libraries_that_the_host_loads_neither_leak_nor_hide_leaks,
                     the_agents_variables_hold_nothing, the_context_of_a_registered_command_is_held,
                     a_thread_that_is_not_stopped_holds_the_arguments_of_its_call,
                     pointers_to_last_words_share_their_items);
}

#include <stdlib.h>

#include "tests/support/results.h"

static json_t *expect_leaks(pid_t pid, int64_t blocks, int64_t bytes)
{
    json_t *result = ask(pid, "leaks");
    ck_assert_msg(figure(result, "leaked_blocks") == blocks &&
                      figure(result, "leaked_bytes") == bytes,
                  "expected %ld blocks of %ld bytes: %s", blocks, bytes, shown(result));
    return result;
}

static struct host lose(const char *way)
{
    struct host host = host_start(HOSTS "losses");
    host_ask(&host, way);
    return host;
}

struct loss {
    int64_t bytes;
    int64_t blocks;
};

static struct loss valgrind_says(const char *report, const char *kind)
{
    struct loss loss = {0};
    const char *line = strstr(report, text("%s lost: ", kind));
    ck_assert_msg(line != NULL && sscanf(strchr(line, ':'), ": %ld bytes in %ld", &loss.bytes,
                                         &loss.blocks) == 2,
                  "this test needs valgrind: %.2000s", report);
    return loss;
}

static const char *run_valgrind(const char *way, int seed)
{
    return shell("echo %s | valgrind --undef-value-errors=no " HOSTS "losses %d 2>&1 | tr -d ,",
                 way, seed)
        .out;
}

START_TEST(lists_and_rings_are_direct_and_indirect_as_for_valgrind)
{
    const char *report = run_valgrind("shapes", 0);
    struct loss direct = valgrind_says(report, "definitely");
    struct loss indirect = valgrind_says(report, "indirectly");
    json_t *result = expect_leaks(lose("shapes").pid, 11, direct.bytes + indirect.bytes);
    ck_assert_int_eq(figure(result, "direct_blocks"), direct.blocks);
    ck_assert_int_eq(figure(result, "direct_bytes"), direct.bytes);
    ck_assert_int_eq(figure(result, "indirect_blocks"), indirect.blocks);
    ck_assert_int_eq(figure(result, "indirect_bytes"), indirect.bytes);
    ck_assert_int_eq(figure(named(result, "groups", "malloc(136)"), "direct_blocks"), 1);
    ck_assert_int_eq(figure(named(result, "groups", "malloc(136)"), "indirect_blocks"), 3);
    ck_assert_int_eq(figure(named(result, "groups", "malloc(56)"), "direct_blocks"), 0);
}
END_TEST

START_TEST(random_graphs_leak_what_valgrind_says)
{
    for (int seed = 1; seed <= 3; seed++) {
        const char *report = run_valgrind("graph", seed);
        struct loss direct = valgrind_says(report, "definitely");
        struct loss indirect = valgrind_says(report, "indirectly");
        ck_assert_int_gt(indirect.blocks, 100);
        struct host host = host_start(HOSTS "losses %d", seed);
        host_ask(&host, "graph");
        json_t *result =
            expect_leaks(host.pid, direct.blocks + indirect.blocks, direct.bytes + indirect.bytes);
        ck_assert_int_gt(figure(result, "blocks"), figure(result, "leaked_blocks") + 20);
    }
}
END_TEST

static void check_hideouts(const char *environment)
{
    struct host host = host_start("%s" HOSTS "hideouts " HOSTS "tls_plugin", environment);
    expect_leaks(host.pid, 0, 0);
    /* This shows that nothing but its hideout kept each block. */
    int64_t count = host_number(&host, "forget");
    ck_assert_int_ge(count, 20);
    expect_leaks(host.pid, count, count * 2008 + 16 * count * (count - 1) / 2);
}

START_TEST(no_hidden_block_is_a_leak_until_it_is_forgotten)
{
    check_hideouts("");
    check_hideouts(PRELOAD);
}
END_TEST

START_TEST(the_allocators_pointers_to_the_top_and_to_free_chunks_hide_no_leak)
{
    expect_leaks(lose("before_free_chunks").pid, 5, 5 * 2008L);
    struct host host = host_start(PRELOAD HOSTS "losses");
    host_ask(&host, "before_free_chunks");
    expect_leaks(host.pid, 5, 5 * 2008L);
}
END_TEST

START_TEST(free_memory_hides_no_leak)
{
    /* An attach allocates, and a block that it left unwritten would keep the old pointers. */
    struct host host = host_start(PRELOAD HOSTS "losses");
    host_ask(&host, "in_free_memory");
    expect_leaks(host.pid, 10, 10 * 2008L);
}
END_TEST

START_TEST(dead_stack_hides_no_leak)
{
    expect_leaks(lose("in_dead_stack").pid, 1, 2008);
    expect_leaks(lose("on_waiting_thread").pid, 6, 6 * 2008L);
}
END_TEST

START_TEST(ended_threads_hide_no_leak_and_leave_none)
{
    struct host host = lose("on_ended_threads");
    eventually(kernel_figure(host.pid, "status", "Threads") == 1);
    expect_leaks(host.pid, 4, 4 * 2008L);
}
END_TEST

START_TEST(threads_that_never_stop_allocating_show_no_leak)
{
    struct host host = host_start(HOSTS "six_threads");
    host_ask(&host, "start");
    for (int i = 0; i < 30; i++) {
        expect_leaks(host.pid, 0, 0);
    }
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(fail_exits_1_only_on_a_leak)
{
    struct host host = host_start(HOSTS "losses");
    struct outcome clean = hpcmd("%d leaks --fail", host.pid);
    ck_assert_int_eq(clean.status, 0);
    assert_contains(clean.out, "No leaks");
    host_ask(&host, "in_dead_stack");
    ck_assert_int_eq(hpcmd("%d leaks", host.pid).status, 0);
    struct outcome leaky = hpcmd("%d leaks --fail", host.pid);
    ck_assert_int_eq(leaky.status, 1);
    assert_contains(leaky.out, "malloc(2008)");
}
END_TEST

START_TEST(a_thread_that_an_attach_borrowed_has_its_registers_read_while_it_runs)
{
    struct host host =
        host_start("sh -c 'echo ready; read -r line; echo running; while :; do :; done'");
    ask(host.pid, "malloc_info");
    host_ask(&host, "");
    eventually(strstr(hpcmd("%d leaks", host.pid).out, "were not read") == NULL);
    ask(host.pid, "leaks");
}
END_TEST

START_TEST(attaching_and_detaching_leak_nothing)
{
    struct host host = host_start(HOSTS "losses");
    for (int i = 0; i < 3; i++) {
        expect_leaks(host.pid, 0, 0);
        ask(host.pid, ON_WINDOWS ? "malloc_info" : "malloc_info --raw");
        ask(host.pid, "trim");
        ask(host.pid, "threads");
        expect_leaks(host.pid, 0, 0);
        ask(host.pid, "detach");
    }
}
END_TEST

/* Reading a longer map takes larger buffers, and the agent unmaps the old ones. */
START_TEST(memory_that_the_agent_has_let_go_of_is_no_root)
{
    struct host host = host_start(HOSTS "losses");
    for (int i = 0; i < 25; i++) {
        host_ask(&host, "more_mappings");
        json_t *result = expect_leaks(host.pid, 0, 0);
        ck_assert_msg(json_object_get(result, "notes") == NULL, "%s", shown(result));
    }
}
END_TEST

static void check_child(const char *environment, const char *before)
{
    struct host host = host_start("%s" HOSTS "losses", environment);
    host_ask(&host, before);
    ask(host.pid, "malloc_info --raw");
    expect_leaks(host.pid, 0, 0);
    for (int generation = 0; generation < 2; generation++) {
        pid_t child = (pid_t)host_number(&host, "fork");
        ck_assert_int_ne(child, host.pid);
        expect_leaks(child, 0, 0);
    }
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(the_agent_leaves_no_leak_in_a_forked_child)
{
    check_child("", "nothing");
    check_child(PRELOAD, "nothing");
}
END_TEST

START_TEST(the_caches_of_threads_that_a_fork_left_behind_are_no_leaks)
{
    check_child("", "idle_thread");
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        lists_and_rings_are_direct_and_indirect_as_for_valgrind,
        random_graphs_leak_what_valgrind_says, no_hidden_block_is_a_leak_until_it_is_forgotten,
        the_allocators_pointers_to_the_top_and_to_free_chunks_hide_no_leak,
        free_memory_hides_no_leak, dead_stack_hides_no_leak,
        ended_threads_hide_no_leak_and_leave_none, threads_that_never_stop_allocating_show_no_leak,
        fail_exits_1_only_on_a_leak, attaching_and_detaching_leak_nothing,
        a_thread_that_an_attach_borrowed_has_its_registers_read_while_it_runs,
        memory_that_the_agent_has_let_go_of_is_no_root, the_agent_leaves_no_leak_in_a_forked_child,
        the_caches_of_threads_that_a_fork_left_behind_are_no_leaks);
}

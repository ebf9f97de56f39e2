/* An application that links the agent, from the build and installed. */
#include "tests/support/visualvm.h"

START_TEST(the_agent_stops_and_starts_with_new_options)
{
    struct host host = host_start(HOSTS "embedder");
    ask(host.pid, "trim --no-attach");
    ck_assert_str_eq(host_ask(&host, "stop"), "ok");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 1);
    ck_assert_int_eq(hpcmd("%d trim --no-attach", host.pid).status, 3);
    ck_assert_str_eq(host_ask(&host, "stop"), "ok");
    ck_assert_str_eq(host_ask(&host, "start socket=./s"), "ok");
    ck_assert_int_eq(hpcmd("./s trim").status, 0);
    ck_assert_ptr_nonnull(json_object_get(parse(host_ask(&host, "run set")), "socket"));
    ck_assert_str_eq(host_ask(&host, "stop"), "ok");
    ck_assert_ptr_null(json_object_get(parse(host_ask(&host, "run set")), "socket"));
    assert_contains(host_ask(&host, "start bogus"), "usage: ");
    ask(host.pid, "trim --no-attach");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(a_command_runs_in_process_with_or_without_a_listener)
{
    struct host host = host_start(HOSTS "embedder");
    int64_t in_use = figure(ask(host.pid, "malloc_info"), "in_use_bytes");
    ck_assert_int_eq(figure(parse(host_ask(&host, "run malloc_info")), "in_use_bytes"), in_use);
    host_ask(&host, "stop");
    assert_contains(host_ask(&host, "run malloc_info {\"raw\":true}"), "<malloc");
    assert_contains(host_ask(&host, "run none"), "unknown_command: ");
    assert_contains(host_ask(&host, "run trim ["), "usage: ");
    assert_contains(host_ask(&host, "run trim {\"x\":1}"), "usage: ");
    assert_contains(host_ask(&host, "run heap_dump"), "hpcmd_heap_dump()");
}
END_TEST

START_TEST(a_registered_command_is_listed_and_answers)
{
    struct host host = host_start(HOSTS "embedder");
    ck_assert_str_eq(host_ask(&host, "register echo"), "ok");
    assert_contains(host_ask(&host, "register echo"), "already");
    assert_contains(host_ask(&host, "register trim"), "already");
    assert_contains(host_ask(&host, "register a b"), "usage: ");
    assert_contains(hpcmd("%d", host.pid).out, "Says it back.");
    assert_contains(hpcmd("%d ecko", host.pid).err, "echo");
    json_t *result = ask(host.pid, "echo a=1 --b two --c");
    ck_assert_str_eq(json_get_text(result, "context"), "mine");
    ck_assert(json_equal(json_object_get(result, "params"),
                         parse("{\"a\":\"1\",\"b\":\"two\",\"c\":true}")));
    result = ask(host.pid, "echo exe=a --sysroot b --outside");
    ck_assert(json_equal(json_object_get(result, "params"),
                         parse("{\"exe\":\"a\",\"sysroot\":\"b\",\"outside\":true}")));
    assert_contains(shell("echo leaks --exe a | " HPCMD " %d -f -", host.pid).err, "command line");
    assert_contains(host_ask(&host, "run echo {\"n\":5}"), "{\"n\":5}");
    struct outcome outcome = hpcmd("%d echo --fail", host.pid);
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, "as you wish");
    ck_assert_int_eq(hpcmd("%d echo --garble", host.pid).status, 1);
    ask(host.pid, "detach");
    eventually(kernel_figure(host.pid, "status", "Threads") == 1);
    ask(host.pid, "trim");
    ck_assert_str_eq(json_get_text(ask(host.pid, "echo"), "context"), "mine");
    ck_assert_str_eq(host_ask(&host, "stop"), "ok");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 1);
}
END_TEST

static const struct seen_block *block_of_size(const struct seen_dump *dump, int64_t size)
{
    size_t i = 0;
    for (; dump->blocks.items[i].size != size; i++) {
        ck_assert_uint_lt(i + 1, dump->blocks.count);
    }
    return &dump->blocks.items[i];
}

START_TEST(a_dump_goes_to_a_callback_that_may_cancel_it)
{
    struct host host = host_start(HOSTS "embedder");
    assert_contains(host_ask(&host, "dump"), "cancelled");
    ck_assert_str_eq(shell("cat /proc/%d/task/*/children", host.pid).out, "");
    json_t *result = parse(host_ask(&host, "dump out.hprof"));
    ck_assert_str_eq(text("%lld\n", (long long)figure(result, "file_bytes")),
                     shell("wc -c <out.hprof").out);
    struct seen_dump dump = visualvm_read("out.hprof");
    ck_assert_int_eq(dump.bytes, figure(result, "bytes"));
    ck_assert_int_eq(block_of_size(&dump, 54328)->retained, 54328);
    ck_assert_str_eq(seen_local(&dump, block_of_size(&dump, 12344)->id)->thread,
                     text("embedder [%d]", host.pid));
    ck_assert_int_eq(seen_root(&dump, "hpcmd.Leaked")->pointers, 0);
}
END_TEST

START_TEST(an_installed_tree_finds_its_own_agent_and_can_be_linked)
{
    struct outcome made =
        shell("MAKEFLAGS= make -C " SOURCE_DIR " -o all install BUILD=" BUILD_DIR
              " PREFIX=/opt/x DESTDIR=\"$PWD/root\" && ln -s root/opt/x/bin/hpcmd");
    ck_assert_msg(made.status == 0, "%s", made.err);
    struct host host = host_start("./hpcmd run -- " HOSTS "idle");
    assert_contains(shell("cat /proc/%d/maps", host.pid).out, "/root/opt/x/lib/libhpcmd.so");
    ask(host.pid, "trim --no-attach");
    ck_assert_str_eq(
        shell("printf '#include <hpcmd.h>\\nint main(void) { return hpcmd_execute(\"trim\", 0, 0, "
              "0); }' "
              "| cc -x c - -Iroot/opt/x/include -Lroot/opt/x/lib -lhpcmd && "
              "LD_LIBRARY_PATH=root/opt/x/lib ./a.out && cd root/opt/x/share/man && echo */*")
            .out,
        "man1/hpcmd.1 man3/hpcmd.3 man7/hpcmd-protocol.7\n");
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_agent_stops_and_starts_with_new_options,
                     a_command_runs_in_process_with_or_without_a_listener,
                     a_registered_command_is_listed_and_answers,
                     a_dump_goes_to_a_callback_that_may_cancel_it,
                     an_installed_tree_finds_its_own_agent_and_can_be_linked);
}

/* Listing, and the commands that ask every agent. */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/results.h"

static int64_t heap_of(struct host *host, const char *order)
{
    return figure(parse(host_ask(host, order)), "uordblks");
}

START_TEST(the_list_a_name_and_zero_select_the_agents_that_listen)
{
    struct host first = host_start(PRELOAD HOSTS "idle 'first Δ\x1b'");
    struct host second = host_start(PRELOAD HOSTS "figures");
    struct host bare = host_start(HOSTS "one_site");
    const char *list = hpcmd("-l").out;
    assert_contains(list, "idle. \"first Δ\\x1b\"\n");
    ck_assert_str_eq(hpcmd("-l --json | jq -r .address | sort").out,
                     shell("printf '%%s\\n' '\\\\.\\pipe\\hpcmd.%d' '\\\\.\\pipe\\hpcmd.%d' | sort",
                           first.pid, second.pid)
                         .out);
    ck_assert_int_eq(figure(parse(hpcmd("Δ trim --json").out), "pid"), first.pid);
    ck_assert_int_eq(
        figure(parse(hpcmd("'\\\\.\\pipe\\hpcmd.%d' trim --json", second.pid).out), "pid"),
        second.pid);
    ck_assert_str_eq(hpcmd("0 trim --json | wc -l").out, "2\n");
    ck_assert_int_eq(hpcmd("one_site trim").status, 3);
    json_t *candidate = parse(hpcmd("-l --all --json | grep '\"pid\":%d,'", bare.pid).out);
    ck_assert_str_eq(json_get_text(candidate, "allocator"), "windows");
    assert_near(figure(candidate, "rss_bytes"), kernel_figure(bare.child, "status", "VmRSS"),
                1 << 20);
    host_finish(&first);
    host_finish(&second);
}
END_TEST

static int64_t series(const char *name, pid_t pid)
{
    const char *value = shell("awk '/^%s{pid=\"%d\"/ { print $NF }' out.prom", name, pid).out;
    ck_assert_msg(value[0] != '\0', "no %s of process %d", name, pid);
    return atoll(value);
}

START_TEST(metrics_are_valid_and_true_though_one_server_is_silent)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    struct host silent = host_start(HOSTS "stand_in");
    int64_t heap = heap_of(&host, "grow 2000 20000");
    ck_assert_int_eq(hpcmd("0 metrics out.prom").status, 3);
    struct outcome checked = shell("promtool check metrics <out.prom");
    ck_assert_msg(checked.status == 0, "promtool, of Debian's prometheus: %s", checked.err);
    ck_assert_int_eq(series("hpcmd_up", silent.pid), 0);
    ck_assert_int_eq(series("hpcmd_up", host.pid), 1);
    assert_near(series("hpcmd_heap_in_use_bytes", host.pid), heap, 65536);
    ck_assert_str_eq(shell("stat -c %%a out.prom").out, "664\n");
    host_finish(&host);
    host_finish(&silent);
}
END_TEST

START_TEST(watch_follows_the_heap_until_ctrl_c_or_until_its_reader_leaves)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    struct host watch = host_spawn(
        "--default-signal " HPCMD " %d watch --interval 20ms --timeout 20s --json", host.pid);
    int64_t before = figure(parse(host_read(&watch)), "heap_in_use_bytes");
    int64_t heap = heap_of(&host, "grow 1000 30000");
    assert_near(heap - before, 30000000, 65536);
    eventually(llabs(figure(parse(host_read(&watch)), "heap_in_use_bytes") - heap) < 65536);
    kill(watch.child, SIGINT);
    ck_assert_int_eq(host_finish(&watch), 0);
    struct outcome outcome =
        shell("{ " HPCMD " 0 watch --interval 20ms --timeout 20s; echo $? >&2; } | head -2");
    assert_contains(outcome.out, " MiB ");
    ck_assert_str_eq(outcome.err, "0\n");
    host_finish(&host);
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_list_a_name_and_zero_select_the_agents_that_listen,
                     metrics_are_valid_and_true_though_one_server_is_silent,
                     watch_follows_the_heap_until_ctrl_c_or_until_its_reader_leaves);
}

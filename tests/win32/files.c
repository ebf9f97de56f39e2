/* The files and the text that hpcmd.exe writes. */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/made_heap.h"

#define OLD_DUMP SOURCE_DIR "/tests/data/format1.hprof.gz"

START_TEST(a_name_may_be_any_unicode_and_longer_than_260_characters)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    const char *folder = text("%0200d/%0100d", 1, 2);
    shell("mkdir -p %s", folder);
    const char *name = text("%s/Δ 名🔥-%d.hprof.gz", folder, host.pid);
    json_t *result = ask(host.pid, "heap_dump '%s/Δ 名🔥-%%p.hprof.gz'", folder);
    ck_assert_str_eq(json_get_text(result, "file"), name);
    /* Wine turns the access list into a mode, and gives the group what the user has. */
    ck_assert_str_eq(shell("stat -c '%%a %%s' '%s'", name).out,
                     text("640 %ld\n", figure(result, "file_bytes")));
    ck_assert_int_eq(figure(analyzed(text("'%s'", name)), "blocks"), figure(result, "blocks"));
    ck_assert_str_eq(shell("ls -A %s | wc -l", folder).out, "1\n");
}
END_TEST

START_TEST(standard_output_and_input_carry_every_byte)
{
    struct host host = host_start(PRELOAD HOSTS "graph");
    for (const char *line = host_ask(&host, "build"); strcmp(line, "done") != 0;) {
        line = host_read(&host);
    }
    json_t *result = parse(hpcmd("%d heap_dump - --contents --json | cat >piped", host.pid).err);
    ck_assert_str_eq(shell("wc -c <piped").out, text("%ld\n", figure(result, "file_bytes")));
    /* In text mode, a line feed would be doubled and Ctrl-Z would end the input. */
    ck_assert_int_eq(
        shell("tr -cd '\\n' <piped | grep -q '' && tr -cd '\\032' <piped | grep -q .").status, 0);
    ck_assert_int_eq(figure(analyzed("- <piped"), "bytes"), figure(result, "bytes"));
    ck_assert_int_eq(figure(ask(host.pid, "heap_dump NUL"), "bytes"), figure(result, "bytes"));
    ck_assert_str_eq(shell("ls -A").out, "piped\n");
}
END_TEST

START_TEST(a_file_is_replaced_only_on_request_and_a_wrong_place_is_said)
{
    shell("echo old >kept; mkdir folder");
    static const char *const refusals[][2] = {
        {"kept", "--overwrite"}, {"folder", "directory"}, {"absent/page", "cannot write absent"}};
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        struct outcome outcome = hpcmd("analyze " OLD_DUMP " --html %s", refusals[i][0]);
        ck_assert_int_eq(outcome.status, 1);
        assert_contains(outcome.err, refusals[i][1]);
    }
    ck_assert_str_eq(shell("cat kept").out, "old\n");
    analyzed(OLD_DUMP " --html kept --overwrite");
    assert_contains(shell("cat kept").out, "session_cache");
    ck_assert_str_eq(shell("ls -A").out, "folder\nkept\n");
}
END_TEST

START_TEST(a_timeline_follows_the_heap_and_becomes_a_trace)
{
    struct host host = host_start(HPCMD " run --timeline 100ms -- " HOSTS "figures.exe");
    int64_t heap = figure(parse(host_ask(&host, "grow 1000 30000")), "uordblks");
    const char *last = "timeline --json | jq '.samples.heap_in_use_bytes[-1]'";
    eventually(llabs(atoll(hpcmd("%d %s", host.pid, last).out) - heap) < 65536);
    ask(host.pid, "trim");
    ask(host.pid, "timeline out.json");
    ck_assert_int_eq(shell("jq -e '.traceEvents | any(.name == \"trim\")' out.json").status, 0);
}
END_TEST

static struct host start_profiling(const struct host *host)
{
    struct host cli = host_spawn("--default-signal " HPCMD
                                 " %d profile --duration 1h --interval 0 out.folded --json",
                                 host->pid);
    eventually(hpcmd("%d profile_dump", host->pid).status == 0);
    return cli;
}

/* Wine turns SIGINT into Ctrl-C. */
START_TEST(ctrl_c_ends_a_profile_which_is_still_written)
{
    struct host host = host_start(PRELOAD HOSTS "one_site");
    struct host cli = start_profiling(&host);
    host_ask(&host, "allocate");
    kill(cli.child, SIGINT);
    assert_contains(host_read(&cli), "interrupted after ");
    ck_assert_int_eq(host_finish(&cli), 0);
    assert_contains(shell("cat out.folded").out, "keep_block 400000\n");
    assert_contains(hpcmd("%d profile_dump", host.pid).err, "not running");
}
END_TEST

START_TEST(an_hpcmd_that_is_killed_leaves_no_file)
{
    struct host host = host_start(PRELOAD HOSTS "one_site");
    struct host cli = start_profiling(&host);
    assert_contains(shell("ls -A").out, ".partial");
    kill(cli.child, SIGKILL);
    eventually(shell("ls -A").out[0] == '\0');
}
END_TEST

START_TEST(a_console_shows_unicode_and_gets_no_dump)
{
    struct outcome outcome = shell("script -qec '" HPCMD " analyze Δ名' /dev/null");
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.out, "Δ名");
    struct host host = host_start(HOSTS "idle");
    outcome = shell("script -qec '" HPCMD " %d heap_dump -' /dev/null", host.pid);
    ck_assert_int_eq(outcome.status, 2);
    assert_contains(outcome.out, "binary");
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_name_may_be_any_unicode_and_longer_than_260_characters,
                     standard_output_and_input_carry_every_byte,
                     a_file_is_replaced_only_on_request_and_a_wrong_place_is_said,
                     a_timeline_follows_the_heap_and_becomes_a_trace,
                     ctrl_c_ends_a_profile_which_is_still_written,
                     an_hpcmd_that_is_killed_leaves_no_file,
                     a_console_shows_unicode_and_gets_no_dump);
}

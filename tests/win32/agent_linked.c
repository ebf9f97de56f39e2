/* hpcmd.dll as a guest: what it needs, whom its pipe lets in, and its API. */
#include "tests/support/harness.h"

#define LINKING HOSTS "linking"
#define DLL BUILD_DIR "/hpcmd.dll"

START_TEST(the_dll_needs_only_the_system_and_never_the_hosts_malloc)
{
    ck_assert_str_eq(
        shell("objdump -p " DLL " | sed -n 's/.*DLL Name: //p' | tr A-Z a-z | sort | xargs").out,
        "advapi32.dll kernel32.dll msvcrt.dll ntdll.dll\n");
    ck_assert_str_eq(shell("objdump -p " DLL
                           " | sed -n '/Name Pointer] Table/,/^$/s/.*[0-9]] //p' | "
                           "cut -c1-6 | uniq")
                         .out,
                     "hpcmd_\n");
    ck_assert_str_eq(shell("objdump -p " DLL " | grep -Ew 'malloc|calloc|realloc|free'").out, "");
}
END_TEST

START_TEST(a_linked_agent_serves_the_applications_command_and_leaves_when_told)
{
    struct host host = host_start(LINKING);
    ck_assert_str_eq(json_get_text(ask(host.pid, "echo word=名 --no-attach"), "word"), "名");
    ck_assert_str_eq(host_ask(&host, "traces"), "0 0 0");
    json_t *dump = parse(host_ask(&host, "dump"));
    ck_assert_int_eq(figure(dump, "received"),
                     figure(json_object_get(dump, "result"), "file_bytes"));
    ck_assert_int_eq(figure(dump, "last_error"), 4242);

    eventually(strcmp(host_ask(&host, "stop"), "1") == 0);
    ck_assert_int_eq(hpcmd("%d threads --no-attach", host.pid).status, 3);
    assert_contains(host_ask(&host, "children"), "fork()");
    ck_assert_int_eq(
        json_array_size(json_object_get(ask(host.pid, "threads --no-attach"), "threads")), 2);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(the_pipe_is_for_the_user_and_administrators_is_never_shared_and_goes_when_idle)
{
    struct host host = host_start(LINKING);
    char *user = host_ask(&host, "access");
    ck_assert_str_eq(strchr(host_read(&host), '('),
                     text("(A;;FA;;;%s)(A;;FA;;;BA)(A;;FA;;;SY)", user));
    host_ask(&host, "stop");
    assert_contains(host_ask(&host, "squat"), "another program has made the pipe");
    ck_assert_str_eq(host_ask(&host, "socket=\\\\.\\pipe\\second.%p"), "started");
    ck_assert_str_eq(host_ask(&host, "pipes"), "1 1");
    host_ask(&host, "stop");
    ck_assert_str_eq(host_ask(&host, "idle"), "0");
    eventually(strcmp(host_ask(&host, "pipes"), "0 0") == 0);
}
END_TEST

START_TEST(a_command_that_hangs_fails_a_stop_and_the_agent_starts_beside_it)
{
    struct host host = host_start(LINKING);
    struct host client = host_spawn(HPCMD " %d hang --no-attach", host.pid);
    ck_assert_str_eq(host_read(&host), "waiting");
    ck_assert_str_eq(host_ask(&host, "try_stop"), "busy");
    ck_assert_int_ne(host_finish(&client), 0);
    ck_assert_str_eq(host_ask(&host, "timeline=1s"), "started");
    ask(host.pid, "threads --no-attach");
    host_ask(&host, "release");
    ck_assert_str_eq(json_get_text(ask(host.pid, "echo word=back --no-attach"), "word"), "back");
    eventually(strcmp(host_ask(&host, "try_stop"), "stopped") == 0);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(options_take_unicode_paths_and_dump_at_leaves_a_dump_there)
{
    struct host host =
        host_start("HPCMD_OPTIONS='log=ä名.log,timeline=100ms,dump_at=1M,dump_dir=名é' " LINKING);
    eventually(shell("ls 名é/*/heap.capture").status == 0);
    assert_contains(shell("cat ä名.log").out, "listening on \\\\.\\pipe\\hpcmd.");
    struct outcome outcome = shell(HPCMD " analyze 名é/*/heap.capture --json");
    ck_assert_msg(outcome.status == 0, "%s%s", outcome.out, outcome.err);
    ck_assert_int_gt(figure(parse(outcome.out), "blocks"), 10);
    json_t *samples = json_object_get(ask(host.pid, "timeline"), "samples");
    ck_assert_int_gt(json_integer_value(json_array_get(json_object_get(samples, "rss_bytes"), 0)),
                     MIB);
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_dll_needs_only_the_system_and_never_the_hosts_malloc,
                     a_linked_agent_serves_the_applications_command_and_leaves_when_told,
                     the_pipe_is_for_the_user_and_administrators_is_never_shared_and_goes_when_idle,
                     a_command_that_hangs_fails_a_stop_and_the_agent_starts_beside_it,
                     options_take_unicode_paths_and_dump_at_leaves_a_dump_there);
}

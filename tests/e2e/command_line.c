/* The command line as a user or a script meets it. */
/* also: sanitized */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/harness.h"

static struct host start_idle(void)
{
    return host_start(PRELOAD HOSTS "idle");
}

static void check_failure(struct outcome outcome, int status, const char *words)
{
    ck_assert_msg(outcome.status == status && strstr(outcome.err, words) != NULL &&
                      outcome.out[0] == '\0',
                  "expected status %d and '%s', got %d: %.1000s%.1000s", status, words,
                  outcome.status, outcome.out, outcome.err);
}

static const char *succeed(struct outcome outcome)
{
    ck_assert_msg(outcome.status == 0, "status %d: %.1000s%.1000s", outcome.status, outcome.out,
                  outcome.err);
    return outcome.out;
}

/* Runs a script in a pid namespace whose only agents are those of $A (idle) and $B (figures). */
static struct outcome among_two_agents(const char *script)
{
    FILE *file = fopen("script", "w");
    fprintf(file,
            "rm -f hold a b; mkfifo hold a b; exec 3<>hold; hpcmd() { " HPCMD " \"$@\"; }\n"
            "%s idle first <hold >a & A=$!\n%s figures 'b\xff\x1b[0m' <hold >b & B=$!\n"
            "%sidle <hold >/dev/null &\nread -r _ <a; read -r _ <b\n"
            "{ %s; } >out; status=$?\n"
            "sed -E \"s/\\b$A\\b/A/; s/\\b$B\\b/B/\" out; exit $status\n",
            "PATH=" HOSTS " " PRELOAD, "PATH=" HOSTS " " PRELOAD, HOSTS, script);
    fclose(file);
    return shell("unshare -pf --mount-proc sh script");
}

START_TEST(the_list_has_each_listening_process_and_no_raw_bytes)
{
    const char *expected = "A idle first\nB figures b\\xff\\x1b[0m\n";
    ck_assert_str_eq(succeed(among_two_agents("hpcmd")), expected);
    ck_assert_str_eq(succeed(among_two_agents("hpcmd -l")), expected);
    ck_assert_str_eq(succeed(among_two_agents("hpcmd -l --json | jq .pid")), "A\nB\n");
}
END_TEST

START_TEST(a_name_selects_by_command_line_and_zero_selects_all)
{
    ck_assert_str_eq(succeed(among_two_agents("hpcmd idle trim --json | jq .pid")), "A\n");
    ck_assert_str_eq(succeed(among_two_agents("hpcmd 0 trim --json | jq .pid")), "A\nB\n");
    ck_assert_str_eq(succeed(among_two_agents("hpcmd 0 trim | grep :$")), "A:\nB:\n");
    ck_assert_str_eq(succeed(among_two_agents("hpcmd 0 heap_dump %p.x >/dev/null && ls *.x")),
                     "A.x\nB.x\n");
    check_failure(among_two_agents("hpcmd 0 heap_dump one.hprof"), 2, "%p");
    check_failure(among_two_agents("hpcmd nothing trim"), 3, "nothing");
    check_failure(shell("unshare -pf --mount-proc " HPCMD " 0 trim"), 3, "no agent");
}
END_TEST

START_TEST(each_mistake_has_its_status_its_remedy_and_a_json_form)
{
    static const struct {
        const char *words;
        int status;
        const char *code;
        const char *says;
    } mistakes[] = {
        {"trm", 2, "unknown_command", "trim"},
        {"heapdump x", 2, "unknown_command", "heap_dump"},
        {"malloc_info --rwa", 2, "usage", "raw"},
        {"malloc_info --raw=maybe", 2, "usage", "maybe"},
        {"trim extra", 2, "usage", "extra"},
        {"trim --timeout soon", 2, "usage", "soon"},
        {"trim --timeout 0", 2, "usage", "at least"},
        {"trim --timeout", 2, "usage", "needs a value"},
        {"heap_dump", 2, "usage", "FILE"},
        {"heap_dump ''", 2, "usage", "empty"},
        {"heap_dump a b", 2, "usage", "'b'"},
        {"heap_dump a --format xml", 2, "usage", "hprof or capture"},
        {"heap_dump missing/a", 1, "io", "No such file"},
        {"heap_dump .", 1, "io", "directory"},
        {"heap_dump /dev/full", 1, "io", "No space"},
        {"-f missing", 2, "usage", "No such file"},
        {"-f /dev/null", 2, "usage", "no commands"},
        {"-f /dev/zero", 2, "usage", "limit"},
        {"\"$(printf 'x\\377')\"", 2, "unknown_command", "\\xff"},
    };
    struct host host = start_idle();
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        check_failure(hpcmd("%d %s", host.pid, mistakes[i].words), mistakes[i].status,
                      mistakes[i].says);
        struct outcome outcome = hpcmd("%d %s --json", host.pid, mistakes[i].words);
        ck_assert_int_eq(outcome.status, mistakes[i].status);
        json_t *error = json_object_get(parse(outcome.out), "error");
        ck_assert_str_eq(json_get_text(error, "code"), mistakes[i].code);
        ck_assert_str_ne(json_get_text(error, "message"), "");
        ck_assert_str_eq(strchr(outcome.out, '\n'), "\n");
    }
    check_failure(hpcmd("trim %d", host.pid), 2, "target");
    check_failure(hpcmd("99999999999 trim"), 2, "pid");
    check_failure(hpcmd("%d trim >/dev/full", host.pid), 1, "cannot write");
    ck_assert_str_eq(shell("ls -A").out, "");
}
END_TEST

START_TEST(a_process_that_cannot_be_reached_gives_status_3)
{
    struct host bare = host_start(HOSTS "idle");
    check_failure(hpcmd("%d trim --no-attach", bare.pid), 3, "hpcmd run");
    check_failure(hpcmd("2147483647 trim"), 3, "2147483647");
    struct host host = start_idle();
    kill(host.pid, SIGSTOP);
    eventually(shell("grep -L '^State:.T' /proc/%d/task/*/status", host.pid).out[0] == '\0');
    check_failure(hpcmd("%d trim --timeout 200ms", host.pid), 3, text("%d", host.pid));
    kill(host.pid, SIGCONT);
    ask(host.pid, "trim");
}
END_TEST

START_TEST(the_spellings_of_jcmd_work)
{
    struct host host = start_idle();
    figure(ask(host.pid, "System.native_heap_info"), "in_use_bytes");
    figure(ask(host.pid, "System.trim_native_heap"), "released_bytes");
    figure(ask(host.pid, "VM.native_memory timeout=10s"), "rss_bytes");
    ask(host.pid, "VM.native_memory baseline");
    figure(json_object_get(ask(host.pid, "VM.native_memory summary.diff"), "diff"), "rss_bytes");
    figure(ask(host.pid, "GC.class_histogram -all"), "blocks");
    figure(ask(host.pid, "malloc-info --no_attach"), "in_use_bytes");
    if (!ON_WINDOWS) {
        assert_contains(json_get_text(ask(host.pid, "malloc_info raw=true"), "raw"), "<malloc");
    }
    figure(ask(host.pid, "heap_histogram baseline=true"), "blocks");
    figure(ask(host.pid, "heap_histogram diff=true"), "blocks_delta");
    ask(host.pid, "GC.heap_dump filename=a.hprof");
    ask(host.pid, "GC.heap_dump -overwrite a.hprof");
    ck_assert_str_eq(shell("head -c 18 a.hprof").out, "JAVA PROFILE 1.0.2");
    assert_contains(succeed(hpcmd("%d", host.pid)), "heap_dump");
    assert_contains(succeed(hpcmd("%d help GC.heap_dump", host.pid)), "--contents");
    assert_contains(succeed(hpcmd("help trim")), "Impact");
    assert_contains(succeed(hpcmd("--version")), "hpcmd ");
}
END_TEST

START_TEST(a_file_of_commands_may_come_from_windows)
{
    struct host host = start_idle();
    shell("printf '\\357\\273\\277# note\\r\\n\\r\\n  trim # why\\r\\nheap_dump \"a b#\"\\r\\n"
          "heap_dump c\\\\ d' >commands");
    ck_assert_str_eq(succeed(hpcmd("%d -f commands --json | jq -r .file", host.pid)),
                     "null\na b#\nc d\n");
    ck_assert_str_eq(shell("ls").out, "a b#\nc d\ncommands\n");
    assert_contains(succeed(shell("echo malloc_info | " HPCMD " %d -f -", host.pid)),
                    ON_WINDOWS ? "Allocator: windows" : "Allocator: glibc");

    /* A mistake in any line is found before the first one runs, and a failure ends the run. */
    shell("printf 'heap_dump e\\nheap_dump \"f\\n' >commands");
    check_failure(hpcmd("%d -f commands", host.pid), 2, "line 2");
    shell("printf 'heap_dump commands\\nheap_dump e\\n' >commands");
    check_failure(hpcmd("%d -f commands", host.pid), 1, "exists");
    ck_assert_int_ne(access("e", F_OK), 0);
}
END_TEST

START_TEST(a_file_is_named_as_asked_and_replaced_only_on_request)
{
    struct host host = start_idle();
    const char *name = json_get_text(ask(host.pid, "heap_dump %%p-%%t-%%%%p"), "file");
    succeed(shell("ls | grep -Ex '%d-[0-9]{4}(-[0-9]{2}){2}_[0-9-]{8}-%%p'", host.pid));
    ck_assert_int_eq(access(name, F_OK), 0);
    shell("echo old >kept; ln -s kept link");
    check_failure(hpcmd("%d heap_dump kept", host.pid), 1, "--overwrite");
    ask(host.pid, "heap_dump link --overwrite");
    ck_assert_str_eq(shell("cat kept; stat -c %%a%%F link").out, "old\n600regular file\n");
    struct outcome piped = hpcmd("%d heap_dump - | cat >piped", host.pid);
    assert_contains(piped.err, "Wrote");
    succeed(shell("cmp -i 31 piped link")); /* the header has the time */
}
END_TEST

START_TEST(run_keeps_the_pid_and_the_status_and_passes_options)
{
    struct host host = host_start(HPCMD " run --socket ./%%p.sock log=log -- " HOSTS "idle");
    ask(host.pid, "trim --no-attach");
    ck_assert_int_eq(figure(parse(succeed(hpcmd("./%d.sock trim --json", host.pid))), "pid"),
                     host.pid);
    assert_contains(shell("cat log").out, "trim");
    ck_assert_int_eq(hpcmd("run -- sh -c 'exit 42'").status, 42);
    ck_assert_str_eq(hpcmd("run echo --json -- a").out, "--json -- a\n");
    check_failure(hpcmd("run -- ./missing"), 1, "missing");
    check_failure(hpcmd("run --sokcet x -- true"), 2, "socket");
    check_failure(hpcmd("run --"), 2, "program");
}
END_TEST

START_TEST(a_bad_agent_option_is_reported_once_and_stops_nothing)
{
    struct host host =
        host_start("HPCMD_OPTIONS=bogus=1,socket=./s " PRELOAD HOSTS "idle 2>errors");
    succeed(hpcmd("./s trim"));
    ck_assert_int_eq(host_finish(&host), 0);
    ck_assert_str_eq(shell("grep -c bogus errors").out, "1\n");
}
END_TEST

START_TEST(a_thread_name_that_is_not_utf8_stays_text)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    host_ask(&host, "name a\xff) \xe2\x82");
    ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "threads"), 2);
    ask(host.pid, "heap_dump out.hprof");
    succeed(shell("tr -d '\\0' <out.hprof | grep -aF 'a\\xff) \\xe2\\x82'"));
}
END_TEST

START_TEST(a_name_says_how_many_matches_it_skipped)
{
    const char *name = text("family-%d", getpid());
    host_start(PRELOAD HOSTS "idle %s", name);
    /* Our own shell has the name in its command line too. */
    struct outcome outcome = hpcmd("'%s' native_stats --json; true", name);
    ck_assert_ptr_null(json_object_get(parse(outcome.out), "skipped_processes"));
    ck_assert_str_eq(outcome.err, "");
    struct host worker = host_start(HOSTS "idle %s", name);
    host_start(HOSTS "idle %s", name);
    const char *const commands[] = {"diagnose", "metrics", "watch --count 1"};
    for (size_t i = 0; i < 3; i++) {
        outcome = hpcmd("%s %s --json", name, commands[i]);
        ck_assert_int_eq(figure(parse(succeed(outcome)), "skipped_processes"), 2);
        assert_contains(outcome.out, "skipped 2 matching processes");
        assert_contains(outcome.err, text("%d", worker.pid));
    }
    ck_assert_ptr_null(strstr(succeed(hpcmd("%s metrics", name)), "matching"));
    ask(worker.pid, "native_stats");
    assert_contains(hpcmd("%s native_stats", name).err, "skipped 1 matching process ");
}
END_TEST

static void check_run_warns(const char *prefix, const char *program, const char *words)
{
    struct outcome outcome = shell("%s " HPCMD " run -- %s", prefix, program);
    assert_contains(succeed(outcome), "ready");
    assert_contains(outcome.err, words);
}

START_TEST(run_says_when_the_agent_cannot_be_loaded_and_goes_on)
{
    ck_assert_str_eq(hpcmd("run -- " HOSTS "idle").err, "");
    check_run_warns("", HOSTS "idle_static", "is statically linked");
    succeed(shell("cp " HOSTS "idle_static static && echo '#!./static' >script && "
                  "echo '#!/usr/bin/env static' >by_env && chmod +x script by_env && "
                  "cp " HOSTS "idle setuid && chown nobody setuid && chmod u+s setuid"));
    check_run_warns("", "./script", "./static, which is statically linked");
    check_run_warns("PATH=$PATH:$PWD", "./by_env", "is statically linked");
    check_run_warns("", "./setuid", "is set-user-ID");
    /* Machine 8 is MIPS. */
    succeed(shell("cp " HOSTS
                  "idle foreign && printf '\\10' | dd of=foreign bs=1 seek=18 conv=notrunc"));
    assert_contains(hpcmd("run -- ./foreign").err, "is for another architecture");
    assert_contains(hpcmd("help run").out, "hpcmd run [OPTIONS] -- PROGRAM ...\n");
}
END_TEST

START_TEST(a_file_is_on_the_disk_before_it_has_its_name)
{
    struct host host = start_idle();
    const char *const options[] = {"", "--overwrite"};
    for (size_t i = 0; i < 2; i++) {
        succeed(shell("ASAN_OPTIONS=detect_leaks=0 strace -o calls -e trace=fsync,linkat " HPCMD
                      " %d heap_dump out.hprof %s",
                      host.pid, options[i]));
        ck_assert_str_eq(shell("grep -o '^[a-z]*' calls").out, "fsync\nlinkat\n");
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_name_says_how_many_matches_it_skipped,
                     run_says_when_the_agent_cannot_be_loaded_and_goes_on,
                     a_file_is_on_the_disk_before_it_has_its_name,
                     the_list_has_each_listening_process_and_no_raw_bytes,
                     a_name_selects_by_command_line_and_zero_selects_all,
                     each_mistake_has_its_status_its_remedy_and_a_json_form,
                     a_process_that_cannot_be_reached_gives_status_3, the_spellings_of_jcmd_work,
                     a_file_of_commands_may_come_from_windows,
                     a_file_is_named_as_asked_and_replaced_only_on_request,
                     run_keeps_the_pid_and_the_status_and_passes_options,
                     a_bad_agent_option_is_reported_once_and_stops_nothing,
                     a_thread_name_that_is_not_utf8_stays_text);
}

/* How the agent gets into a Windows program, and whom hpcmd refuses. */
#include <signal.h>

#include "tests/support/harness.h"

#define STARTED HOSTS "started.exe"

static void check_refusal(struct outcome outcome, int status, const char *words)
{
    ck_assert_msg(outcome.status == status && strstr(outcome.err, words) != NULL,
                  "expected status %d and '%s', got %d: %s%s", status, words, outcome.status,
                  outcome.out, outcome.err);
}

START_TEST(run_has_the_agent_listen_before_main_and_passes_everything_on)
{
    struct outcome outcome = shell(
        "cp " HOSTS "witness_dll.dll . && cp " STARTED " 'ä 名.exe' && STATUS=42 "
        "HPCMD_OPTIONS=timeline=1s " HPCMD " run --log 'l ö\\' -- './ä 名' '' 'a b' 'c\"d' 'e\\' "
        "'f g\\' '*' --json -- 🔥");
    ck_assert_str_eq(outcome.out,
                     "agent[listens]\nlibraries[main]\noptions[timeline=1s,log=l ö\\]\n"
                     "[]\n[a b]\n[c\"d]\n[e\\]\n[f g\\]\n[*]\n[--json]\n[--]\n[🔥]\n");
    ck_assert_int_eq(outcome.status, 42);
    ck_assert_int_eq(hpcmd("run cmd /c 'exit 7'").status, 7);
    check_refusal(hpcmd("run -- missing"), 1, "cannot run missing");
    check_refusal(hpcmd("run --sokcet x -- " STARTED), 2, "socket");
}
END_TEST

START_TEST(ending_hpcmd_run_ends_the_program)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    ask(host.pid, "malloc_info --no-attach");
    kill(host.child, SIGKILL);
    ck_assert_int_eq(fgetc(host.output), EOF);
}
END_TEST

START_TEST(a_pid_attaches_and_attaches_again_after_detach)
{
    struct host host = host_start(HOSTS "idle");
    for (int round = 0; round < 2; round++) {
        check_refusal(hpcmd("%d malloc_info --no-attach", host.pid), 3, "no agent listens");
        struct outcome outcome = hpcmd("%d malloc_info", host.pid);
        ck_assert_int_eq(outcome.status, 0);
        assert_contains(outcome.err, "attached");
        ck_assert(json_get_flag(ask(host.pid, "detach"), "detached"));
    }
    check_refusal(hpcmd("%d malloc_info", host.pid + 1), 3, "there is no process");
    ck_assert_str_eq(host_ask(&host, ""), "ok");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(a_process_that_we_may_not_open_is_refused_untouched)
{
    struct host host = host_start(HOSTS "guarded");
    check_refusal(hpcmd("%d malloc_info", host.pid), 3, "elevated prompt");
    ck_assert_str_eq(host_ask(&host, ""), "untouched");
}
END_TEST

START_TEST(hpcmd_needs_only_the_systems_libraries_and_says_when_the_agent_is_missing)
{
    ck_assert_str_eq(shell("objdump -p " BUILD_DIR "/hpcmd.exe | sed -n 's/.*DLL Name: //p' | "
                           "tr A-Z a-z | sort | xargs")
                         .out,
                     "advapi32.dll dbghelp.dll kernel32.dll msvcrt.dll ntdll.dll\n");
    check_refusal(shell("cp " BUILD_DIR "/hpcmd.exe . && " LAUNCHER " ./hpcmd.exe run " STARTED), 1,
                  "hpcmd.dll, is missing");
}
END_TEST

int main(void)
{
    return RUN_TESTS(run_has_the_agent_listen_before_main_and_passes_everything_on,
                     ending_hpcmd_run_ends_the_program,
                     a_pid_attaches_and_attaches_again_after_detach,
                     a_process_that_we_may_not_open_is_refused_untouched,
                     hpcmd_needs_only_the_systems_libraries_and_says_when_the_agent_is_missing);
}

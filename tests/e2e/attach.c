/* An attach reaches a process wherever it is, and the process does not notice. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/array.h"
#include "tests/support/attaching.h"

static void attach_repeatedly(pid_t pid, int times)
{
    for (int i = 0; i < times; i++) {
        attaching_succeeds(HPCMD, pid);
        ck_assert(json_get_flag(ask(pid, "detach"), "detached"));
    }
}

START_TEST(a_stripped_host_keeps_its_state_wherever_it_is_found)
{
    static const char *const modes[] = {"reading", "computing", "allocating 0", "allocating 4",
                                        "crowded 8"};
    ck_assert_str_eq(shell("readelf -S " HOSTS "watchful | grep -c symtab").out, "0\n");
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct host host = host_start(HOSTS "watchful %s", modes[i]);
        const char *descriptors = shell("ls /proc/%d/fd", host.pid).out;
        attach_repeatedly(host.pid, 3);
        ck_assert_str_eq(host_ask(&host, ""), "0");
        ck_assert_str_eq(shell("ls /proc/%d/fd", host.pid).out, descriptors);
        ck_assert_int_eq(attaching_agent_copies(host.pid), 1);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_host_that_loads_forks_and_starts_threads_meanwhile_goes_on)
{
    for (int i = 0; i < 10; i++) {
        struct host host = host_start(HOSTS "restless");
        attach_repeatedly(host.pid, 2);
        ck_assert_str_eq(host_ask(&host, ""), "ok");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(no_wait_for_input_fails_or_loses_its_mask)
{
    static const char *const ways[] = {"epoll_wait", "epoll_pwait", "poll",
                                       "ppoll",      "select",      "without_main"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct host host = host_start(HOSTS "waiter %s", ways[i]);
        attach_repeatedly(host.pid, 2);
        ck_assert_str_eq(host_ask(&host, ""), "ok");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_wait_for_a_signal_ends_with_that_signal_only)
{
    static const char *const ways[] = {"sigtimedwait", "sigsuspend"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct host host = host_start(HOSTS "waiter %s", ways[i]);
        attach_repeatedly(host.pid, 2);
        kill(host.pid, SIGUSR1);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_sleep_goes_on_and_does_not_start_over)
{
    struct host host = host_start(HOSTS "waiter nanosleep");
    eventually(attaching_waits_in(host.pid) == SYS_clock_nanosleep ||
               attaching_waits_in(host.pid) == SYS_nanosleep);
    attach_repeatedly(host.pid, 2);
    /* This call sleeps to the deadline that the kernel noted for the first. */
    eventually(attaching_waits_in(host.pid) == SYS_restart_syscall);
    kill(host.pid, SIGUSR1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(signals_sent_during_attaches_all_arrive_in_order)
{
    static const char *const modes[] = {"reading", "computing"};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct host host = host_start(HOSTS "watchful %s", modes[i]);
        struct host attacher =
            host_spawn("sh -c 'for i in $(seq 10); do " HPCMD " %d trim && " HPCMD
                       " %d detach || exit; done >log 2>&1; touch done'",
                       host.pid, host.pid);
        int sent = 0;
        for (; access("done", F_OK) != 0 && sent < 100000; usleep(200)) {
            sent += sigqueue(host.pid, SIGRTMIN, (union sigval){.sival_int = sent}) == 0;
        }
        ck_assert_msg(host_finish(&attacher) == 0, "%s", shell("tail -3 log").out);
        ck_assert_int_eq(atoi(host_ask(&host, "")), sent);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_write_that_is_half_done_is_not_cut_short)
{
    struct host host = host_spawn("/usr/bin/python3 -c 'import os; "
                                  "os._exit(os.write(1, b\"x\" * 999999 + b\"\\n\") != 1000000)'");
    eventually(attaching_waits_in(host.pid) == SYS_write);
    attaching_is_refused(HPCMD, host.pid, "--timeout 200ms", "safe point", "try again");
    ck_assert_int_eq(strlen(host_read(&host)), 999999);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(an_exec_during_the_search_is_followed)
{
    struct host host = host_start(HOSTS "waiter lock");
    eventually(attaching_waits_in(host.pid) == SYS_futex);
    struct host cli = host_spawn(HPCMD " %d trim --timeout 30s >log 2>&1", host.pid);
    eventually(shell("ls -l /proc/$(tr -d ' ' </proc/%d/task/%d/children)/fd/ | grep /mem$",
                     cli.pid, cli.pid)
                   .status == 0);
    kill(host.pid, SIGUSR1);
    ck_assert_msg(host_finish(&cli) == 0, "%s", shell("cat log").out);
    ck_assert_str_eq(host_read(&host), "ready");
    ck_assert_int_eq(attaching_agent_threads(host.pid), 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(several_clis_at_once_load_one_agent)
{
    for (int round = 0; round < 5; round++) {
        struct host host = host_start(HOSTS "watchful crowded 1");
        struct outcome outcome = shell(
            "for i in 1 2 3 4; do (" HPCMD " %d trim >/dev/null; echo $?) & done; wait", host.pid);
        ck_assert_str_eq(outcome.out, "0\n0\n0\n0\n");
        assert_contains(outcome.err, "attached to process");
        ck_assert_int_eq(attaching_agent_copies(host.pid), 1);
        ck_assert_int_eq(attaching_agent_threads(host.pid), 1);
        ck_assert_str_eq(host_ask(&host, ""), "0");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(the_thread_leaves_when_idle_or_told_and_comes_back)
{
    struct host host = host_start(HOSTS "watchful reading");
    attaching_succeeds("HPCMD_IDLE=1s " HPCMD, host.pid);
    eventually(kernel_figure(host.pid, "status", "Threads") == 1);
    attaching_succeeds(HPCMD, host.pid);
    ck_assert_str_eq(hpcmd("%d trim", host.pid).err, "");
    ck_assert_int_eq(attaching_agent_threads(host.pid), 1);
    ask(host.pid, "detach");
    ck_assert_int_eq(kernel_figure(host.pid, "status", "Threads"), 1);
    ck_assert(!json_get_flag(ask(host.pid, "detach"), "detached"));
    attaching_is_refused(HPCMD, host.pid, "--no-attach", "no agent listens", "--no-attach");
    attaching_succeeds(HPCMD, host.pid);
    ck_assert_int_eq(attaching_agent_copies(host.pid), 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_preloaded_agent_that_has_left_is_woken_and_not_loaded_again)
{
    struct host host = host_start(PRELOAD HOSTS "watchful reading");
    ask(host.pid, "detach");
    attaching_succeeds(HPCMD, host.pid);
    ck_assert_int_eq(attaching_agent_copies(host.pid), 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(workers_and_daemons_answer_to_their_own_pid)
{
    struct host host = host_start(HOSTS "forker");
    for (int parent_has_agent = 0; parent_has_agent < 2; parent_has_agent++) {
        pid_t children[] = {atoi(host_ask(&host, "worker")), atoi(host_ask(&host, "daemon"))};
        for (size_t i = 0; i < COUNT_OF(children); i++) {
            attaching_succeeds(HPCMD, children[i]);
            ck_assert_int_eq(attaching_agent_copies(children[i]), 1);
            ck_assert_int_eq(figure(ask(children[i], "heap_dump %%p"), "pid"), children[i]);
        }
        ck_assert_int_eq(attaching_agent_threads(host.pid), parent_has_agent);
        ask(host.pid, "trim");
    }
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(root_and_the_owner_reach_a_users_process)
{
    attaching_copy_programs("watchful");
    static const char *const clis[] = {HPCMD, AS_NOBODY "./hpcmd"};
    for (size_t i = 0; i < COUNT_OF(clis); i++) {
        struct host host = host_start(AS_NOBODY "./watchful reading");
        attaching_succeeds(clis[i], host.pid);
        ck_assert_int_eq(shell("%s %d heap_dump %%p", clis[1 - i], host.pid).status, 0);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_container_with_none_of_our_files_is_reached_from_outside)
{
    attaching_copy_programs("watchful");
    ck_assert_int_eq(shell("mkdir -p root/proc && cp watchful root && "
                           "cp --parents -L $(ldd watchful | grep -o '/[^ ]*') root && "
                           /* Before 2.34 the agent needs these parts of glibc. */
                           "{ ! grep -qs dlopen_mode $OTHER_LIBC/libc.so.6 || cp --parents "
                           "$OTHER_LIBC/lib[dp]*.so.? root; } && "
                           "chmod -R a+rX root")
                         .status,
                     0);
    static const char *const clis[] = {HPCMD, AS_NOBODY "./hpcmd"};
    for (size_t i = 0; i < COUNT_OF(clis); i++) {
        struct host host = host_start(
            AS_NOBODY "unshare -Urmpnf sh -c 'mount --bind root root && mount -o remount,bind,ro "
                      "root && mount -t proc proc root/proc && exec /usr/sbin/chroot root "
                      "/watchful crowded 1'");
        pid_t pid = atoi(shell("cat /proc/%d/task/*/children", host.pid).out);
        assert_contains(shell("touch /proc/%d/root/file", pid).err, "Read-only");
        attaching_succeeds(clis[i], pid);
        ck_assert_int_eq(shell("%s %d heap_dump %%p", clis[i], pid).status, 0);
        attaching_run_every_command(pid, true);
        ask(pid, "detach");
        attaching_succeeds(clis[i], pid);
        ck_assert_str_eq(host_ask(&host, ""), "0");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(the_list_of_candidates_has_rss_and_allocator_and_touches_nothing)
{
    attaching_copy_programs("idle idle_static");
    struct outcome outcome =
        shell("unshare -pf --mount-proc sh -c 'mkfifo in out; exec 3<>in 4<>out; "
              "./idle plain <&3 >&4 & plain=$!; LD_PRELOAD=libjemalloc.so.2 ./idle other <&3 >&4 & "
              "./idle_static <&3 >&4 & head -n3 <&4 >/dev/null; " HPCMD " -l --all --json >list; "
              "grep VmRSS /proc/$plain/status >status; " HPCMD " -l --all; cat /proc/[0-9]*/maps'");
    assert_contains(outcome.out, "./idle plain");
    ck_assert_ptr_null(strstr(outcome.out, "libhpcmd"));
    const json_t *plain = parse(shell("grep '\"./idle plain' list").out);
    ck_assert_str_eq(json_get_text(plain, "allocator"), "glibc");
    assert_near(figure(plain, "rss_bytes"), 1024 * atol(shell("tr -dc 0-9 <status").out), 262144);
    ck_assert_str_eq(json_get_text(parse(shell("grep '\"./idle other' list").out), "allocator"),
                     "jemalloc");
    ck_assert_str_eq(json_get_text(plain, "access"), "attach");
    const json_t *linked = parse(shell("grep '\"./idle_static' list").out);
    ck_assert_str_eq(json_get_text(linked, "access"), "outside");
    ck_assert_ptr_null(json_object_get(linked, "allocator"));
}

int main(void)
{
    return RUN_TESTS(
        a_stripped_host_keeps_its_state_wherever_it_is_found,
        a_host_that_loads_forks_and_starts_threads_meanwhile_goes_on,
        no_wait_for_input_fails_or_loses_its_mask, a_wait_for_a_signal_ends_with_that_signal_only,
        a_sleep_goes_on_and_does_not_start_over, signals_sent_during_attaches_all_arrive_in_order,
        a_write_that_is_half_done_is_not_cut_short, an_exec_during_the_search_is_followed,
        several_clis_at_once_load_one_agent, the_thread_leaves_when_idle_or_told_and_comes_back,
        a_preloaded_agent_that_has_left_is_woken_and_not_loaded_again,
        workers_and_daemons_answer_to_their_own_pid, root_and_the_owner_reach_a_users_process,
        a_container_with_none_of_our_files_is_reached_from_outside,
        the_list_of_candidates_has_rss_and_allocator_and_touches_nothing);
}

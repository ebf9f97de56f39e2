/* A host's output and exit status are the same with the agent preloaded and without it. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/hosts/machine.h"
#include "tests/support/guest.h"

#define MANNERS HOSTS "manners "

static int stalled_client;
static pid_t stalled_snapshot;

static void expect(const char *command, checkpoint_action *action, const char *part)
{
    const char *output = same_with_agent(command, action);
    assert_contains(output, part);
}

static void stall_dump(pid_t pid)
{
    stalled_client = bare_stall_dump(pid);
    stalled_snapshot = snapshot_of(pid);
}

START_TEST(closing_all_descriptors_harms_neither_side)
{
    expect(MANNERS "close_all", use_agent, "3 holds 4 bytes\n");
}
END_TEST

START_TEST(a_closed_stdin_stays_free)
{
    expect(MANNERS "descriptors <&-", use_agent, "open: 0\nopen: 3\n");
}
END_TEST

START_TEST(five_descriptors_are_all_the_hosts)
{
    expect("prlimit --nofile=5 " MANNERS "descriptors", NULL, "open: 3\nopen: 4\nopen: -1\n");
}
END_TEST

START_TEST(pthread_exit_from_main_ends_the_process_and_flushes)
{
    expect(MANNERS "end_main", use_agent, "from main\nfrom the last thread\nstatus 0");
    expect(MANNERS "end_main_alone", use_agent, "from main\nstatus 0");
}
END_TEST

START_TEST(signalfd_gets_every_signal_and_no_other)
{
    expect(MANNERS "signals", use_agent, "signal 15\nsignal 34\nsignal 64\nstatus 0");
}
END_TEST

static void hang_up_early(pid_t pid)
{
    for (int i = 0; i < 20; i++) {
        int fd = bare_connect(pid);
        bare_send(fd, i % 2 == 0 ? HELLO HELLO : "{\"jsonrpc\"");
        close(fd);
    }
    stall_dump(pid);
    close(stalled_client);
    eventually(kill(stalled_snapshot, 0) != 0);
    use_agent(pid);
}

START_TEST(a_client_that_hangs_up_leaves_no_signal_and_no_child)
{
    expect(MANNERS "hang_up", hang_up_early,
           "wait: ECHILD\nSIGCHLD: 0, fork handlers: 0\nstatus 0");
}
END_TEST

static void dump_when_all_wait(pid_t pid)
{
    /* Seven threads in their calls, and the agent in epoll_wait(). */
    const char *calls = text("%d|%d|%d|%d|%d|%d", SYS_read, SYS_write, SYS_recvfrom,
                             SYS_rt_sigtimedwait, SYS_futex, MACHINE_EPOLL_CALL);
    eventually(
        strtol(shell("cut -d' ' -f1 /proc/%d/task/*/syscall | grep -cxE '%s'", pid, calls).out,
               NULL, 10) >= 8);
    for (int i = 0; i < 3; i++) {
        use_agent(pid);
    }
}

START_TEST(a_snapshot_interrupts_and_shortens_no_blocking_call)
{
    expect(MANNERS "blocking", dump_when_all_wait,
           "call 0: 1\ncall 1: 1\ncall 2: 2\ncall 3: 1048576\ncall 4: 10\ncall 5: 0\ncall 6: 1\n"
           "wait: ECHILD\nSIGCHLD: 0, fork handlers: 0\nstatus 0");
}
END_TEST

static void dump_while_streaming(pid_t pid)
{
    eventually(kernel_figure(pid, "io", "wchar") > 10000000);
    for (int i = 0; i < 40; i++) {
        ask(pid, "heap_dump out.hprof --overwrite --no-attach");
    }
}

START_TEST(a_snapshot_does_not_shorten_the_writes_of_a_busy_thread)
{
    expect(MANNERS "stream", dump_while_streaming, "short writes: 0\nstatus 0");
}
END_TEST

START_TEST(floating_point_traps_do_not_fire_on_our_thread)
{
    expect(MANNERS "traps", use_agent, "unshare: ok\ncheckpoint\nstatus 0");
}
END_TEST

static void stall_then_finish_dump(pid_t pid)
{
    if (stalled_client == 0) {
        stall_dump(pid);
        return;
    }
    FILE *replies = fdopen(stalled_client, "r");
    json_t *message = NULL;
    for (char line[8192]; json_object_get(message, "id") == NULL;) {
        ck_assert_ptr_nonnull(fgets(line, sizeof line, replies));
        message = parse(line);
        int64_t left = strcmp(json_get_text(message, "method"), "chunk") == 0
                           ? figure(json_object_get(message, "params"), "bytes")
                           : 0;
        while (left-- > 0) {
            getc_unlocked(replies);
        }
    }
    ck_assert_int_ge(figure(json_object_get(message, "result"), "blocks"), 256);
}

START_TEST(children_start_in_the_middle_of_a_command_which_then_finishes)
{
    expect(MANNERS "children", stall_then_finish_dump,
           "fork: the child, status 3\nvfork: the child, status 7\n"
           "posix_spawn: the child, status 7\nwait: ECHILD\n");
}
END_TEST

static void stall_until_exec(pid_t pid)
{
    static int checkpoints;
    if (checkpoints++ < 2) {
        stall_dump(pid);
    } else {
        use_agent(pid);
    }
}

START_TEST(exec_in_the_middle_of_a_command_passes_nothing_on)
{
    expect(MANNERS "exec", stall_until_exec, "SIGCHLD pending: 0\nwait: ECHILD\nopen: 3\n");
}
END_TEST

START_TEST(exit_in_the_middle_of_a_command_ends_the_snapshot)
{
    expect(MANNERS "exit", stall_dump, "buffered\nstatus 5");
    eventually(has_ended(stalled_snapshot));
}
END_TEST

START_TEST(exceptions_and_cancellation_unwind)
{
    expect(HOSTS "unwinding", use_agent,
           "checkpoint\nunwound by an exception\ncaught\nunwound by pthread_exit\n"
           "unwound by cancellation\nstatus 0");
}
END_TEST

START_TEST(a_hosts_own_uv_and_json_functions_are_not_called)
{
    const char *exported = shell("nm -D --defined-only " HOSTS "namesakes").out;
    assert_contains(exported, "uv_run");
    const char *output = same_with_agent(HOSTS "namesakes", use_agent);
    ck_assert_str_eq(output, "checkpoint\nstatus 0");
}
END_TEST

static void use_and_misuse_agent(pid_t pid)
{
    use_agent(pid);
    ask(pid, "malloc_info --raw --no-attach");
    int fd = bare_connect(pid);
    bare_send(fd, "{\"jsonrpc\":\"2.0\",\"id\":1.5e300,\"method\":\"none\"}\n[1e999]\n");
    const char *replies = text("%s%s", bare_read(fd), bare_read(fd));
    assert_contains(replies, "unknown_command");
    ask(pid, "detach");
    eventually(thread_named(pid, "hpcmd-agent") == 0);
}

START_TEST(commands_take_nothing_from_the_hosts_malloc)
{
    expect(MANNERS "count_blocks", use_and_misuse_agent, "grew by 0 bytes");
}
END_TEST

START_TEST(reporting_a_bad_option_raises_no_signal)
{
    /* The limit on file size stands in for a full log, and the closed pipe for a dead logger. */
    ck_assert_int_eq(
        shell("prlimit --fsize=0 env " PRELOAD "HPCMD_OPTIONS=log=log,bad true").status, 0);
    struct outcome outcome = shell(
        "/usr/bin/python3 -c 'import os, subprocess, sys; r, w = os.pipe(); os.close(r); "
        "print(subprocess.call(sys.argv[1:], stderr=w))' env " PRELOAD "HPCMD_OPTIONS=bad true");
    ck_assert_str_eq(outcome.out, "0\n");
}
END_TEST

START_TEST(children_reaches_workers_and_daemons_without_ptrace)
{
    struct host host = host_spawn(PRELOAD "HPCMD_OPTIONS=children " MANNERS "workers");
    for (int i = 0; i < 2; i++) {
        use_agent((pid_t)strtol(host_read(&host), NULL, 10));
    }
    use_agent(host.pid);
    ck_assert_int_eq(host_finish(&host), 0);

    host = host_spawn(PRELOAD MANNERS "workers");
    for (int i = 0; i < 2; i++) {
        pid_t child = (pid_t)strtol(host_read(&host), NULL, 10);
        ck_assert_int_eq(kernel_figure(child, "status", "Threads"), 1);
        ck_assert_int_eq(hpcmd("%d malloc_info --no-attach", child).status, 3);
    }
}
END_TEST

START_TEST(the_library_exports_its_api_and_wrappers_and_needs_only_libc)
{
    const char *others =
        shell("nm -D --defined-only -j " AGENT " | grep -v ^hpcmd_ | LC_ALL=C sort | xargs").out;
    ck_assert_str_eq(others, "capset execl execle execlp execv execve execvp execvpe fexecve prctl "
                             "setns syscall unshare\n");
    /* The loader is part of the C library, and so are libdl and libpthread. */
    const char *needed =
        shell(
            "objdump -p " AGENT
            " | awk '$1 == \"NEEDED\" && $2 !~ /^(ld-linux|libdl.so|libpthread.so)/ { print $2 }'")
            .out;
    ck_assert_str_eq(needed, "libc.so.6\n");
    /* agent/runtime/old_calls_glibc.c is the place for a function that is younger. */
    ck_assert_str_eq(
        shell("nm -D -j " AGENT " | grep @GLIBC_2 | sort -t@ -k2V | sed -n '$s/.*@//p'").out,
        "GLIBC_2.17\n");
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        a_snapshot_does_not_shorten_the_writes_of_a_busy_thread,
        floating_point_traps_do_not_fire_on_our_thread, closing_all_descriptors_harms_neither_side,
        a_closed_stdin_stays_free, five_descriptors_are_all_the_hosts,
        pthread_exit_from_main_ends_the_process_and_flushes,
        signalfd_gets_every_signal_and_no_other,
        a_client_that_hangs_up_leaves_no_signal_and_no_child,
        a_snapshot_interrupts_and_shortens_no_blocking_call,
        children_start_in_the_middle_of_a_command_which_then_finishes,
        exec_in_the_middle_of_a_command_passes_nothing_on,
        exit_in_the_middle_of_a_command_ends_the_snapshot, exceptions_and_cancellation_unwind,
        a_hosts_own_uv_and_json_functions_are_not_called,
        commands_take_nothing_from_the_hosts_malloc, reporting_a_bad_option_raises_no_signal,
        children_reaches_workers_and_daemons_without_ptrace,
        the_library_exports_its_api_and_wrappers_and_needs_only_libc);
}

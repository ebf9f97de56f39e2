/* A dump that cannot be finished leaves no file and no child. */
/* also: sanitized */
#include <signal.h>
#include <stdlib.h>

#include "common/units.h"
#include "tests/support/harness.h"

/* Its contents are far more than the pipes and the socket between the snapshot and a file hold. */
static struct host start_large_host(void)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    host_ask(&host, "grow 400000 200");
    return host;
}

static pid_t child_of(pid_t pid)
{
    return (pid_t)strtol(shell("cat /proc/%d/task/*/children", pid).out, NULL, 10);
}

static bool is_running(pid_t pid)
{
    return shell("grep -q '^State:.[^ZX]' /proc/%d/status", pid).status == 0;
}

static bool has_written(pid_t client)
{
    return kernel_figure(client, "io", "wchar") > 100000;
}

/* Returns the client, stopped in the middle of the file. Compressing keeps it slow. */
static struct host start_dump(const struct host *host)
{
    struct host client = host_spawn(
        "--default-signal=INT " HPCMD " %d heap_dump out.hprof.gz --contents --json", host->pid);
    eventually(has_written(client.pid));
    kill(client.pid, SIGSTOP);
    ck_assert_int_gt(child_of(host->pid), 0);
    return client;
}

static void check_nothing_is_left(struct host *host)
{
    ck_assert_str_eq(shell("ls -A").out, "");
    eventually(child_of(host->pid) == 0);
    ck_assert_int_ge(figure(ask(host->pid, "heap_dump /dev/null"), "blocks"), 400000);
    ck_assert_int_eq(host_finish(host), 0);
}

START_TEST(ctrl_c_leaves_no_file_and_no_child)
{
    struct host host = start_large_host();
    struct host client = start_dump(&host);
    kill(client.pid, SIGINT);
    kill(client.pid, SIGCONT);
    ck_assert_int_eq(host_finish(&client), 128 + SIGINT);
    check_nothing_is_left(&host);
}
END_TEST

START_TEST(a_dying_host_leaves_no_file_and_no_child)
{
    struct host host = start_large_host();
    struct host client = start_dump(&host);
    pid_t snapshot = child_of(host.pid);
    kill(host.pid, SIGKILL);
    host_finish(&host);
    kill(client.pid, SIGCONT);
    assert_contains(host_read(&client), "\"code\":\"unreachable\"");
    ck_assert_int_eq(host_finish(&client), 3);
    ck_assert_str_eq(shell("ls -A").out, "");
    eventually(!is_running(snapshot));
}
END_TEST

START_TEST(a_killed_snapshot_is_an_error_and_leaves_no_file)
{
    struct host host = start_large_host();
    struct host client = start_dump(&host);
    kill(child_of(host.pid), SIGKILL);
    kill(client.pid, SIGCONT);
    assert_contains(host_read(&client), "killed by signal 9");
    ck_assert_int_eq(host_finish(&client), 1);
    check_nothing_is_left(&host);
}
END_TEST

START_TEST(a_full_disk_leaves_no_file_and_keeps_the_old_one)
{
    struct host host = start_large_host();
    struct outcome outcome =
        shell("unshare -m sh -c 'mount -t tmpfs -o size=256k none . && cd \"$PWD\" && "
              "echo old >a && for file in a b.gz; do " HPCMD
              " %d heap_dump $file --overwrite; echo $?; done; ls -A; cat a'",
              host.pid);
    ck_assert_msg(strcmp(outcome.out, "1\n1\na\nold\n") == 0, "(this test needs root) %s%s",
                  outcome.out, outcome.err);
    assert_contains(outcome.err, "No space left");
    assert_contains(outcome.err, "make room");
    check_nothing_is_left(&host);
}
END_TEST

/* The link stands for /dev/stdout, which a mistake here would replace. */
START_TEST(a_link_to_a_standard_stream_is_written_to_and_never_replaced)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    shell(
        "ln -s /proc/self/fd/1 stdout; ln -s /proc/self/fd/2 stderr; ln -s /proc/self/fd/0 stdin");
    ck_assert_int_eq(hpcmd("%d metrics stdout --timeout 20s >metrics", host.pid).status, 0);
    assert_contains(shell("cat metrics").out, "# HELP");
    ck_assert_int_eq(hpcmd("%d heap_dump stdout --overwrite >a.hprof", host.pid).status, 0);
    ck_assert_int_eq(hpcmd("%d heap_dump stdout | cat >b.hprof", host.pid).status, 0);
    ck_assert_int_eq(hpcmd("%d heap_dump stderr --overwrite 2>c.hprof", host.pid).status, 0);
    for (const char *name = "abc"; *name != '\0'; name++) {
        ck_assert_int_eq(hpcmd("analyze %c.hprof", *name).status, 0);
    }
    ck_assert_int_eq(hpcmd("%d heap_dump stdin --overwrite <metrics", host.pid).status, 1);
    ck_assert_str_eq(shell("find . -type l | sort").out, "./stderr\n./stdin\n./stdout\n");
}
END_TEST

START_TEST(overwrite_does_not_replace_a_socket)
{
    struct host host = host_start("HPCMD_OPTIONS=socket=sock " PRELOAD HOSTS "figures");
    struct outcome outcome = hpcmd("%d heap_dump sock --overwrite", host.pid);
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, "it is a socket");
    ck_assert_int_eq(shell("test -S sock").status, 0);
}
END_TEST

START_TEST(a_dump_in_progress_does_not_block_a_query)
{
    struct host host = start_large_host();
    struct host client = start_dump(&host);
    ck_assert_int_gt(figure(ask(host.pid, "malloc_info"), "in_use_bytes"), 70 * MIB);
    ck_assert_int_gt(figure(ask(host.pid, "native_stats"), "rss_bytes"), 70 * MIB);
    ck_assert_str_eq(shell("cat /proc/%d/oom_score_adj", child_of(host.pid)).out, "1000\n");
    ck_assert_str_eq(shell("ls").out, "");
    /* The dump shows the moment of the snapshot. */
    host_ask(&host, "thin");
    kill(client.pid, SIGCONT);
    assert_near(figure(parse(host_read(&client)), "blocks"), 400000, 5);
    ck_assert_int_eq(host_finish(&client), 0);
}
END_TEST

START_TEST(a_terminal_gets_a_progress_bar_and_no_binary_data)
{
    struct host host = start_large_host();
    struct outcome outcome =
        shell("script -qec '" HPCMD " %d heap_dump out.gz --contents' /dev/null", host.pid);
    ck_assert_int_eq(outcome.status, 0);
    assert_contains(outcome.out, "\r[#");
    assert_contains(outcome.out, " \rWrote out.gz");
    ck_assert_str_eq(hpcmd("%d heap_dump /dev/null", host.pid).err, "");
    outcome = shell("script -qec '" HPCMD " %d heap_dump -' /dev/null", host.pid);
    ck_assert_int_eq(outcome.status, 2);
    assert_contains(outcome.out, "is a terminal");
}
END_TEST

int main(void)
{
    return RUN_TESTS(ctrl_c_leaves_no_file_and_no_child, a_dying_host_leaves_no_file_and_no_child,
                     a_killed_snapshot_is_an_error_and_leaves_no_file,
                     a_full_disk_leaves_no_file_and_keeps_the_old_one,
                     a_link_to_a_standard_stream_is_written_to_and_never_replaced,
                     overwrite_does_not_replace_a_socket, a_dump_in_progress_does_not_block_a_query,
                     a_terminal_gets_a_progress_bar_and_no_binary_data);
}

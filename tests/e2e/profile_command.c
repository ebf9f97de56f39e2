/* profile --duration: however it ends, it leaves no profiler of its own running. */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/known_sites.h"

static bool is_profiling(const struct host *host)
{
    struct outcome outcome = hpcmd("%d profile_dump --top 1", host->pid);
    ck_assert_msg(outcome.status == 0 || strstr(outcome.err, "not running") != NULL, "%s",
                  outcome.err);
    return outcome.status == 0;
}

/* Returns when it waits, which it does without a connection: the agent would close an idle one. */
static struct host start_waiting(const struct host *host, const char *arguments)
{
    struct host cli = host_spawn("--default-signal " HPCMD " %d profile --interval 0 --json %s",
                                 host->pid, arguments);
    eventually(is_profiling(host));
    eventually(
        shell("ls -l /proc/%d/fd | grep -E ' ([3-9]|[0-9]{2,}) -> socket'", cli.pid).status == 1);
    return cli;
}

START_TEST(it_attaches_waits_writes_and_stops)
{
    struct host host = host_start(KNOWN_SITES);
    json_t *result = ask(host.pid, "profile --duration 300ms out.html");
    ck_assert_int_ge(figure(result, "profiled_ms"), 280);
    ck_assert_int_eq(figure(result, "interval_bytes"), 512 * 1024);
    ck_assert_int_eq(figure(result, "file_bytes"), strtol(shell("wc -c <out.html").out, NULL, 10));
    ck_assert_ptr_null(json_object_get(result, "notes"));
    ck_assert(!is_profiling(&host));
}
END_TEST

START_TEST(the_timeout_does_not_count_the_wait)
{
    struct host host = host_start(PRELOAD KNOWN_SITES);
    ck_assert_int_ge(figure(ask(host.pid, "profile --duration 3500ms --timeout 3s"), "profiled_ms"),
                     3400);
}
END_TEST

START_TEST(a_signal_ends_the_wait_and_the_profile_is_still_written)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct host host = host_start(PRELOAD KNOWN_SITES);
        struct host cli = start_waiting(&host, "--duration 1h out.folded --overwrite");
        host_ask(&host, "allocate");
        kill(cli.pid, signals[i]);
        char *line = NULL;
        ck_assert_int_gt(getline(&line, &(size_t){0}, cli.output), 0);
        ck_assert_int_eq(host_finish(&cli), 0);
        assert_contains(line, "interrupted after ");
        ck_assert_int_eq(figure(parse(line), "live_bytes"), KNOWN_LIVE_BYTES);
        assert_contains(shell("cat out.folded; rm out.folded").out, ";keep_tables 1000000\n");
        ck_assert(!is_profiling(&host));
    }
}
END_TEST

START_TEST(an_unknown_ending_is_refused_before_the_process_is_touched)
{
    struct host host = host_start(KNOWN_SITES);
    static const char *const commands[] = {"profile --duration 1h out.svg", "profile_dump out.gz"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        struct outcome outcome = hpcmd("%d %s", host.pid, commands[i]);
        ck_assert_int_eq(outcome.status, 2);
        assert_contains(outcome.err, ".pb.gz");
    }
    ck_assert_int_eq(shell("grep libhpcmd /proc/%d/maps", host.pid).status, 1);
    ck_assert_str_eq(shell("ls").out, "");
}
END_TEST

START_TEST(a_file_that_cannot_be_written_still_stops_the_profiler)
{
    struct host host = host_start(PRELOAD KNOWN_SITES);
    struct outcome outcome =
        shell("ulimit -f 1; " HPCMD " %d profile --duration 10ms out.html", host.pid);
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, "cannot write out.html");
    ck_assert(!is_profiling(&host));
}
END_TEST

START_TEST(a_profile_that_was_running_runs_on)
{
    struct host host = known_sites_profiled(KNOWN_SITES, NULL);
    struct outcome outcome = hpcmd("%d profile --duration 1h", host.pid);
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, "already running");
    ck_assert_int_eq(figure(ask(host.pid, "profile_dump"), "live_bytes"), KNOWN_LIVE_BYTES);
}
END_TEST

START_TEST(a_profile_that_took_the_place_of_its_own_runs_on)
{
    struct host host = host_start(PRELOAD KNOWN_SITES);
    struct host cli = start_waiting(&host, "--duration 1h");
    assert_contains(hpcmd("%d profile_stop", host.pid).out, "Stopped profiling after ");
    usleep(500 * 1000);
    assert_contains(hpcmd("%d profile_start", host.pid).out, "a sample every 512.0 KiB");
    kill(cli.pid, SIGINT);
    assert_contains(host_read(&cli), "started another");
    ck_assert_int_eq(host_finish(&cli), 1);
    ck_assert(is_profiling(&host));
}
END_TEST

START_TEST(a_profile_that_was_stopped_meanwhile_is_a_failure)
{
    struct host host = host_start(PRELOAD KNOWN_SITES);
    struct host cli = start_waiting(&host, "--duration 1h");
    ask(host.pid, "profile_stop");
    kill(cli.pid, SIGINT);
    assert_contains(host_read(&cli), "someone else has stopped it");
    ck_assert_int_eq(host_finish(&cli), 1);
}
END_TEST

START_TEST(the_end_of_the_process_ends_the_wait)
{
    struct host host = host_start(PRELOAD KNOWN_SITES);
    struct host cli = start_waiting(&host, "--duration 1h out.html");
    kill(host.pid, SIGKILL);
    assert_contains(host_read(&cli), "has ended");
    ck_assert_int_eq(host_finish(&cli), 3);
    ck_assert_int_ne(access("out.html", F_OK), 0);
}
END_TEST

START_TEST(a_profiler_that_cannot_be_reached_is_said_to_run_on)
{
    struct host host = host_start(PRELOAD KNOWN_SITES);
    struct host cli = start_waiting(&host, "--duration 1h");
    kill(host.pid, SIGSTOP);
    eventually(shell("grep 'State:.T' /proc/%d/status", host.pid).status == 0);
    kill(cli.pid, SIGINT);
    assert_contains(host_read(&cli), text("end it with: hpcmd %d profile_stop", host.pid));
    ck_assert_int_eq(host_finish(&cli), 3);
}
END_TEST

/* A stand-in for an agent. It never answers $SILENT, and writes down each request's method. */
static const char stand_in[] =
    "while read -r line; do\n"
    "  id=${line#*'\"id\":'}; method=${line#*'\"method\":\"'}; method=${method%%'\"'*}\n"
    "  [ $method = hello ] || echo $method >>methods\n"
    "  [ $method = $SILENT ] || echo '{\"id\":'${id%%[,\\}]*}',\"result\":{\"protocol\":1,"
    "\"commands\":[{\"name\":\"profile_start\"}],\"profiled_ms\":'$AGE_MS'}}'\n"
    "done\n";

START_TEST(after_a_timeout_it_stops_the_profile_if_that_is_its_own)
{
    static const char *const cases[][2] = {
        {"SILENT=profile_start AGE_MS=500", "profile_start\nprofile_dump\nprofile_stop\n"},
        {"SILENT=profile_start AGE_MS=9000000", "profile_start\nprofile_dump\n"},
        {"SILENT=profile_dump AGE_MS=0", "profile_start\nprofile_dump\nprofile_stop\n"},
    };
    FILE *script = fopen("agent.sh", "w");
    ck_assert(fputs(stand_in, script) >= 0 && fclose(script) == 0);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        host_spawn("%s socat UNIX-LISTEN:s%zu,fork 'EXEC:sh agent.sh' 2>/dev/null", cases[i][0], i);
        eventually(shell("socat -u /dev/null UNIX-CONNECT:s%zu", i).status == 0);
        struct outcome outcome = hpcmd("./s%zu profile --duration 1ms --timeout 2s --json", i);
        assert_contains(outcome.out, "\"code\":\"timeout\"");
        ck_assert_str_eq(shell("cat methods; rm methods").out, cases[i][1]);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        it_attaches_waits_writes_and_stops, the_timeout_does_not_count_the_wait,
        a_signal_ends_the_wait_and_the_profile_is_still_written,
        an_unknown_ending_is_refused_before_the_process_is_touched,
        a_file_that_cannot_be_written_still_stops_the_profiler, a_profile_that_was_running_runs_on,
        a_profile_that_took_the_place_of_its_own_runs_on,
        a_profile_that_was_stopped_meanwhile_is_a_failure, the_end_of_the_process_ends_the_wait,
        a_profiler_that_cannot_be_reached_is_said_to_run_on,
        after_a_timeout_it_stops_the_profile_if_that_is_its_own);
}

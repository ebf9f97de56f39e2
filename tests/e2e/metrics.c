/* also: sanitized */
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/client/session.h"
#include "tests/support/fleet.h"

#define PATIENT " --timeout 20s"
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "

/* The value of the process's first series of that name, or -1. */
static int64_t value(const char *exposition, const char *name, pid_t pid)
{
    const char *series = strstr(exposition, text("\n%s{pid=\"%d\"", name, pid));
    return series != NULL ? atoll(memrchr(series, ' ', strchr(series + 1, '\n') - series)) : -1;
}

static void assert_valid(const char *file)
{
    struct outcome outcome = shell("promtool check metrics <%s", file);
    ck_assert_msg(outcome.status == 0, "promtool, of Debian's prometheus: %.2000s", outcome.err);
}

static void assert_figures_are_true(const char *exposition, pid_t label, struct host *host)
{
    json_t *own = parse(host_ask(host, ""));
    ck_assert_int_eq(value(exposition, "hpcmd_up", label), 1);
    ck_assert_int_eq(value(exposition, "hpcmd_heap_in_use_bytes", label),
                     figure(own, "uordblks") + figure(own, "hblkhd"));
    ck_assert_int_eq(value(exposition, "hpcmd_heap_free_bytes", label), figure(own, "fordblks"));
    ck_assert_int_eq(value(exposition, "hpcmd_threads", label), 2);
    assert_near(value(exposition, "hpcmd_rss_bytes", label),
                kernel_figure(host->pid, "status", "VmRSS"), 1 << 20);
}

START_TEST(all_agents_make_one_valid_exposition_of_true_figures)
{
    fleet_begin();
    struct host small = host_start(PRELOAD HOSTS "figures --password=swordfish");
    struct host large = host_start(PRELOAD HOSTS "figures");
    host_ask(&large, "grow 2000 20000");
    host_ask(&large, "thin");
    ask(small.pid, "trim");
    struct outcome outcome = shell(HPCMD " 0 metrics" PATIENT " >out && cat out");
    ck_assert_int_eq(outcome.status, 0);
    assert_valid("out");
    assert_contains(outcome.out, "\nhpcmd_agents 2\n");
    assert_figures_are_true(outcome.out, small.pid, &small);
    assert_figures_are_true(outcome.out, large.pid, &large);
    ck_assert_int_eq(value(outcome.out, "hpcmd_trims_total", small.pid), 1);
    ck_assert_int_eq(value(outcome.out, "hpcmd_trims_total", large.pid), 0);
    ck_assert_ptr_null(strstr(outcome.out, "swordfish"));
    assert_near(value(outcome.out, "hpcmd_heap_reclaimable_bytes", large.pid),
                figure(ask(large.pid, "trim"), "released_bytes"), 1 << 20);
    assert_contains(hpcmd("swordfish metrics" PATIENT).out, "\nhpcmd_agents 1\n");
    ck_assert_int_eq(figure(ask(small.pid, "metrics" PATIENT), "threads"), 2);
}
END_TEST

START_TEST(an_agent_without_sample_gives_its_gauges)
{
    fleet_begin();
    struct host host = fleet_start_old(HOSTS "figures");
    host_ask(&host, "grow 2000 20000");
    host_ask(&host, "thin");
    const char *out = hpcmd("./old.sock metrics" PATIENT).out;
    assert_contains(out, "allocator=\"glibc\"");
    pid_t relay = atoi(strstr(out, "pid=\"") + 5);
    assert_figures_are_true(out, relay, &host);
    ck_assert_int_eq(value(out, "hpcmd_trims_total", relay), -1);
    assert_near(value(out, "hpcmd_heap_reclaimable_bytes", relay),
                figure(ask(host.pid, "trim"), "released_bytes"), 1 << 20);
}
END_TEST

START_TEST(a_pid_is_attached_to_unless_that_is_forbidden)
{
    fleet_begin();
    struct host host = host_start(HOSTS "idle");
    ck_assert_int_eq(hpcmd("%d metrics --no-attach", host.pid).status, 3);
    ck_assert_int_eq(value(hpcmd("%d metrics" PATIENT, host.pid).out, "hpcmd_up", host.pid), 1);
}
END_TEST

START_TEST(stuck_processes_are_down_and_the_one_behind_them_still_answers)
{
    fleet_begin();
    pid_t stuck[24];
    for (size_t i = 0; i < 24; i++) {
        stuck[i] = host_start(PRELOAD HOSTS "idle").pid;
        i == 0 ? fleet_stop(stuck[i]) : (void)fleet_hold(stuck[i]);
    }
    struct host well = host_start(PRELOAD HOSTS "figures");
    /* With 20 descriptors, the stuck ones alone would take all there are. */
    const char *const limits[] = {"true", "ulimit -n 20"};
    for (size_t i = 0; i < 2; i++) {
        struct outcome outcome = shell("%s; " HPCMD " 0 metrics out.prom", limits[i]);
        ck_assert_int_eq(outcome.status, 3);
        assert_contains(outcome.err, text("process %d is stopped", stuck[0]));
        assert_contains(outcome.err, text("process %d did not answer within 2 s", stuck[1]));
        const char *out = shell("cat out.prom").out;
        assert_figures_are_true(out, well.pid, &well);
        for (size_t at = 0; at < 24; at++) {
            ck_assert_int_eq(value(out, "hpcmd_up", stuck[at]), 0);
            ck_assert_int_eq(value(out, "hpcmd_rss_bytes", stuck[at]), -1);
        }
    }
    assert_valid("out.prom");
}
END_TEST

START_TEST(a_stopped_process_stays_down_after_its_backlog_has_filled)
{
    fleet_begin();
    struct host host = host_start(PRELOAD HOSTS "idle");
    fleet_stop(host.pid);
    session_list sessions = {0};
    struct error err;
    for (int i = 0; i < 200; i++) {
        ck_assert(sessions_find_listening(&sessions, &err));
        sessions_free(&sessions);
    }
    ck_assert_int_eq(value(hpcmd("0 metrics").out, "hpcmd_up", host.pid), 0);
    ck_assert_int_eq(kill(host.pid, SIGCONT), 0);
    ck_assert_int_eq(value(hpcmd("0 metrics" PATIENT).out, "hpcmd_up", host.pid), 1);
}
END_TEST

START_TEST(more_agents_than_descriptors_all_answer)
{
    fleet_begin();
    for (int i = 0; i < 40; i++) {
        host_start(PRELOAD HOSTS "idle");
    }
    struct outcome outcome =
        shell("ulimit -n 20; " HPCMD " 0 metrics" PATIENT " | grep -c '^hpcmd_up{.*} 1$'");
    ck_assert_str_eq(outcome.out, "40\n");
}
END_TEST

START_TEST(the_file_is_renewed_whatever_answers_and_no_other_file_is_lost)
{
    fleet_begin();
    struct host host = host_start(PRELOAD HOSTS "idle");
    ck_assert_int_eq(shell("umask 077; " HPCMD " 0 metrics ours" PATIENT).status, 0);
    struct stat file;
    ck_assert(stat("ours", &file) == 0 && (file.st_mode & 0777) == 0644);
    FILE *reader = fopen("ours", "r");

    shell("echo precious >theirs");
    ck_assert_int_eq(hpcmd("0 metrics theirs").status, 1);
    ck_assert_str_eq(shell("cat theirs").out, "precious\n");
    ck_assert_int_eq(hpcmd("0 metrics missing/x.prom").status, 1);
    ck_assert_int_eq(hpcmd("0 metrics >/dev/full").status, 1);

    host_finish(&host);
    ck_assert_int_eq(hpcmd("0 metrics missing/x.prom").status, 1);
    ck_assert_int_eq(hpcmd("0 metrics ours").status, 3);
    ck_assert_str_eq(shell("grep -v '^#' ours; ls -A | xargs").out,
                     "hpcmd_agents 0\nours theirs\n");
    /* Whoever had the old file open still reads all of it. */
    ck_assert(fseek(reader, 0, SEEK_END) == 0 && ftell(reader) == file.st_size);
    fclose(reader);
}
END_TEST

START_TEST(a_script_runs_it_once_between_the_commands_of_each_process)
{
    fleet_begin();
    struct host first = host_start(PRELOAD HOSTS "idle");
    struct host second = host_start(PRELOAD HOSTS "idle");
    ck_assert_int_eq(
        shell("printf 'trim\\nmetrics out.prom\\ntrim\\n' | " HPCMD " 0 -f -" PATIENT).status, 0);
    ck_assert_int_eq(value(shell("cat out.prom").out, "hpcmd_trims_total", first.pid), 1);
    ck_assert_int_eq(value(shell("cat out.prom").out, "hpcmd_trims_total", second.pid), 1);
    ck_assert_int_eq(value(hpcmd("0 metrics" PATIENT).out, "hpcmd_trims_total", first.pid), 2);
}
END_TEST

START_TEST(node_exporter_serves_the_file_whatever_a_process_calls_itself)
{
    fleet_begin();
    struct host host = host_start(PRELOAD HOSTS "figures");
    host_ask(&host, "name a\"}\\\xff\x1b\xc3\xa9");
    ck_assert_int_eq(shell("umask 077; " HPCMD " 0 metrics hpcmd.prom" PATIENT).status, 0);
    assert_valid("hpcmd.prom");
    /* In a network of its own, where the port is free. */
    struct host exporter = host_spawn(
        "unshare -n sh -c 'ip link set lo up && exec " AS_NOBODY "prometheus-node-exporter "
        "--web.listen-address=127.0.0.1:9100 --collector.disable-defaults --collector.textfile "
        "--collector.textfile.directory=. --log.level=error'");
    const char *served = NULL;
    eventually(strstr(shell("cat /proc/%d/comm", exporter.pid).out, "prometheus") != NULL);
    eventually(
        (served = shell("nsenter -t %d -n curl -s --noproxy '*' http://127.0.0.1:9100/metrics",
                        exporter.pid)
                      .out)[0] != '\0');
    assert_contains(served, "\nnode_textfile_scrape_error 0\n");
    assert_contains(served, text("\nhpcmd_up{pid=\"%d\",program=\"%s\"} 1\n", host.pid,
                                 "a\\\"}\\\\\\\\xff\\\\x1b\xc3\xa9"));
}
END_TEST

int main(int count, char **arguments)
{
    (void)count;
    fleet_isolate(arguments);
    return RUN_TESTS(all_agents_make_one_valid_exposition_of_true_figures,
                     an_agent_without_sample_gives_its_gauges,
                     a_pid_is_attached_to_unless_that_is_forbidden,
                     stuck_processes_are_down_and_the_one_behind_them_still_answers,
                     a_stopped_process_stays_down_after_its_backlog_has_filled,
                     more_agents_than_descriptors_all_answer,
                     the_file_is_renewed_whatever_answers_and_no_other_file_is_lost,
                     a_script_runs_it_once_between_the_commands_of_each_process,
                     node_exporter_serves_the_file_whatever_a_process_calls_itself);
}

/* The option dump_at. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/attaching.h"
#include "tests/support/cgroup.h"
#include "tests/support/guest.h"
#include "tests/support/jobs.h"

#define OLD_SET "hpcmd-leaker-19990101T000000.000Z-"
#define ALL_FILES "heap.capture\nprofile.json\nstats.json\nsummary.json\ntimeline.json\n"

static json_t *analyze(const char *arguments)
{
    struct outcome outcome = hpcmd("analyze %s --json", arguments);
    ck_assert_msg(outcome.status == 0, "%s", outcome.out);
    return parse(outcome.out);
}

static int count_sets(void)
{
    return atoi(shell("ls -d sets/hpcmd-leaker-2*Z-*/summary.json | wc -l").out);
}

/* Returns the folder of the new set. */
static const char *cross(struct host *host, const char *growth)
{
    int64_t before = jobs_counter(host->pid, "evidence_written");
    host_ask(host, growth);
    ask(host->pid, "set dump_at=10M");
    eventually(jobs_counter(host->pid, "evidence_written") == before + 1);
    host_ask(host, "free");
    return json_get_text(ask(host->pid, "set dump_at=off"), "last_evidence");
}

START_TEST(a_leaking_host_leaves_evidence_with_names_before_it_is_killed)
{
    struct host host =
        cgroup_start_host(160 * MIB, LEAKER("timeline=100ms,profile,dump_at=50%,dump_dir=sets"));
    int64_t kills = cgroup_oom_kills();
    host_ask(&host, "leak 70");
    ck_assert_int_eq(count_sets(), 0);
    for (int i = 0; i < 15; i++) {
        host_ask(&host, "leak 1");
        usleep(20000);
    }
    eventually(jobs_counter(host.pid, "evidence_written") == 1);
    fputs("leak 200\n", host.input);
    ck_assert_int_eq(host_finish(&host), 128 + SIGKILL);
    ck_assert_int_eq(cgroup_oom_kills(), kills + 1);

    ck_assert_str_eq(shell("ls -A sets/*").out, ALL_FILES);
    ck_assert_str_eq(shell("stat -c %%a sets/* sets/*/* | uniq").out, "700\n600\n");
    ck_assert_int_eq(shell("ls -d sets/hpcmd-leaker-$(date -ud @$(($(jq .time_ms "
                           "sets/*/summary.json) / 1000)) +%%Y%%m%%dT%%H%%M%%S).*Z-%d",
                           host.pid)
                         .status,
                     0);
    const json_t *result = analyze("sets");
    ck_assert_int_eq(figure(json_object_get(result, "summary"), "dump_at_bytes"), 80 * MIB);
    assert_near(figure(json_object_get(result, "stats"), "heap_in_use_bytes"), 80 * MIB, 6 * MIB);
    assert_near(figure(named(result, "holders", "open_orders"), "retained_bytes"), 80 * MIB,
                6 * MIB);
    const json_t *site =
        json_array_get(json_object_get(json_object_get(result, "profile"), "sites"), 0);
    assert_contains(json_get_text(json_array_get(json_object_get(site, "frames"), 0), "function"),
                    "take_orders");
    jobs_event(json_object_get(result, "timeline"), "dump_at");
    ck_assert_int_eq(
        shell(HPCMD " analyze sets/*/profile.json --output - | grep -q 'main;.*take_orders'")
            .status,
        0);
    ck_assert_int_eq(hpcmd("analyze sets/*/heap.capture --output heap.hprof").status, 0);
    ck_assert_int_eq(
        figure(named(analyze("heap.hprof"), "holders", "open_orders"), "retained_bytes"),
        figure(named(result, "holders", "open_orders"), "retained_bytes"));
}

START_TEST(a_host_that_is_killed_midway_leaves_only_whole_files)
{
    struct host host = cgroup_start_host(100 * MIB, LEAKER("dump_at=50%,dump_dir=sets"));
    host_ask(&host, "crumbs 52");
    eventually(count_sets() == 1);
    fputs("leak 200\n", host.input);
    ck_assert_int_eq(host_finish(&host), 128 + SIGKILL);
    const json_t *result = analyze("sets");
    ck_assert(json_object_get(result, "holders") != NULL ||
              strstr(notes_of(result), "unfinished") != NULL ||
              strstr(notes_of(result), "left out") != NULL);
}

START_TEST(a_host_that_stops_just_past_the_threshold_is_not_killed)
{
    static const int percents[] = {60, 80, 95};
    for (size_t i = 0; i < COUNT_OF(percents); i++) {
        struct host host = cgroup_start_host(
            100 * MIB, text(LEAKER("profile,dump_at=%d%%,dump_dir=sets"), percents[i]));
        int64_t kills = cgroup_oom_kills();
        host_ask(&host, text("leak %d", percents[i]));
        eventually(jobs_counter(host.pid, "evidence_written") == 1);
        ck_assert_int_eq(host_finish(&host), 0);
        ck_assert_int_eq(cgroup_oom_kills(), kills);
        const json_t *result = analyze("sets");
        ck_assert_ptr_nonnull(json_object_get(result, "timeline"));
        assert_contains(json_object_get(result, "holders") == NULL ? notes_of(result) : "dumped",
                        i == 0 ? "dumped" : "memory limit leaves only");
    }
}

START_TEST(a_host_that_rewrites_all_its_pages_during_the_dump_is_not_killed)
{
    struct host host = cgroup_start_host(100 * MIB, LEAKER("dump_dir=sets"));
    host_ask(&host, "crumbs 64");
    host_ask(&host, "scribble");
    ask(host.pid, "set dump_at=60%%");
    eventually(jobs_counter(host.pid, "evidence_written") == 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_dump_into_memory_takes_at_most_a_quarter_of_the_room)
{
    require_root();
    ck_assert_int_eq(shell("mkdir sets").status, 0);
    struct host host = cgroup_start_host(
        100 * MIB, "unshare -m sh -c \"mount -t tmpfs none sets && exec env " LEAKER(
                       "dump_at=60%,dump_dir=sets") "\"");
    int64_t kills = cgroup_oom_kills();
    host_ask(&host, "crumbs 66");
    eventually(jobs_counter(host.pid, "evidence_written") == 1);
    assert_contains(notes_of(analyze(text("/proc/%d/cwd/sets", host.pid))),
                    "dump_dir is in memory");
    ck_assert_str_eq(shell("ls -A /proc/%d/cwd/sets/*", host.pid).out,
                     "stats.json\nsummary.json\ntimeline.json\n");
    ck_assert_int_eq(host_finish(&host), 0);
    ck_assert_int_eq(cgroup_oom_kills(), kills);
}

START_TEST(each_crossing_writes_one_set)
{
    struct host host = host_start(LEAKER("dump_at=20M,dump_dir=sets"));
    host_ask(&host, "leak 24");
    eventually(jobs_counter(host.pid, "evidence_written") == 1);
    host_ask(&host, "leak 24");
    usleep(600000);
    ck_assert_int_eq(count_sets(), 1);
    /* Until the agent has looked during a fall. */
    eventually((host_ask(&host, "free"), usleep(200000), host_ask(&host, "leak 24"), usleep(200000),
                count_sets() == 2));
}

START_TEST(a_child_that_is_born_over_the_threshold_has_to_grow_itself)
{
    struct host host = host_start(LEAKER("children,dump_at=20M,dump_dir=sets"));
    host_ask(&host, "leak 24");
    eventually(jobs_counter(host.pid, "evidence_written") == 1);
    pid_t child = atoi(host_ask(&host, "fork"));
    eventually(hpcmd("%d set --no-attach", child).status == 0);
    usleep(200000);
    ck_assert_int_eq(count_sets(), 1);
    kill(child, SIGUSR1);
    eventually(jobs_counter(child, "evidence_written") == 1);
    ck_assert_int_eq(figure(json_object_get(analyze("sets"), "summary"), "pid"), child);
}

START_TEST(a_small_program_that_starts_in_a_full_cgroup_writes_nothing)
{
    struct host large = cgroup_start_host(100 * MIB, HOSTS "leaker");
    host_ask(&large, "leak 60");
    struct host small = cgroup_start_host(100 * MIB, LEAKER("dump_at=50%,dump_dir=sets"));
    assert_near(figure(ask(small.pid, "sample"), "limit_used_bytes"), 63 * MIB, 3 * MIB);
    usleep(200000);
    ck_assert_int_eq(count_sets(), 0);
    host_ask(&small, "leak 6");
    eventually(jobs_counter(small.pid, "evidence_written") == 1);
    host_finish(&small);
    host_finish(&large);
}

START_TEST(the_event_of_a_set_has_the_size_of_its_files)
{
    struct host host = host_start(LEAKER("timeline=1s,dump_dir=sets"));
    const char *set = cross(&host, "leak 12");
    const json_t *event = jobs_event(ask(host.pid, "timeline"), "evidence");
    ck_assert_int_eq(figure(json_object_get(event, "args"), "file_bytes"),
                     atol(shell("cat %s/* | wc -c", set).out));
}

START_TEST(the_oldest_sets_go_by_number_and_by_size)
{
    struct host host = host_start(LEAKER("dump_dir=sets,dump_keep=2"));
    const char *first = cross(&host, "leak 12");
    const char *second = cross(&host, "leak 12");
    ck_assert_int_eq(shell("touch %s/mine.html", second).status, 0);
    cross(&host, "leak 12");
    ck_assert_int_eq(count_sets(), 2);
    ck_assert_int_ne(access(first, F_OK), 0);
    ask(host.pid, "set dump_keep=100 dump_max=6M");
    for (int i = 0; i < 3; i++) {
        cross(&host, "crumbs 10");
    }
    ck_assert_int_eq(count_sets(), 2);
    ck_assert_int_le(atol(shell("cat sets/*/* | wc -c").out), 6 * MIB);
    ck_assert_str_eq(shell("ls %s", second).out, "mine.html\n");
    assert_contains(notes_of(analyze(cross(&host, "crumbs 16"))), "half of dump_max");
    ck_assert_int_eq(shell("ls sets/*/heap.capture").status, 0);
}

START_TEST(rotation_follows_no_link_and_leaves_what_is_not_its_own)
{
    require_root();
    ck_assert_int_eq(
        shell("set=" OLD_SET
              " && mkdir -m 1777 sets && mkdir kept && echo 1 >kept/summary.json && cd sets && "
              "ln -s ../kept ${set}1 && cp -r ../kept ${set}2 && "
              "chown -R nobody ${set}2 && cp -r ../kept hpcmd-other-1 && "
              "mkdir ${set}3 && ln -s ../../kept/summary.json ${set}3")
            .status,
        0);
    struct host host = host_start(LEAKER("dump_dir=sets,dump_keep=1"));
    cross(&host, "leak 12");
    ck_assert_str_eq(
        shell("cd sets; cat hpcmd-leaker-1*/summary.json hpcmd-other-1/* ../kept/*").out,
        "1\n1\n1\n1\n");
    ck_assert_int_ne(access("sets/" OLD_SET "3", F_OK), 0);
}

START_TEST(a_folder_that_has_gone_is_reported)
{
    ck_assert_int_eq(shell("mkdir -p a/b").status, 0);
    struct host host = host_start(LEAKER("dump_at=10M,dump_dir=a/b"));
    ck_assert_int_eq(shell("rm -r a").status, 0);
    host_ask(&host, "leak 12");
    eventually(jobs_counter(host.pid, "evidence_failed") == 1);
    assert_contains(hpcmd("%d set", host.pid).out,
                    "the last crossing left no evidence: cannot open");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_file_that_cannot_be_written_harms_no_host_and_leaves_nothing)
{
    struct host host = host_start("prlimit --fsize=100 env " LEAKER("dump_at=10M,dump_dir=sets"));
    host_ask(&host, "leak 12");
    eventually(jobs_counter(host.pid, "evidence_failed") == 1);
    ck_assert_str_eq(shell("ls -A sets").out, "");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_dump_that_a_call_of_the_host_cuts_short_is_taken_again)
{
    require_root();
    struct host host = host_start(LEAKER("dump_dir=sets"));
    host_ask(&host, "crumbs 32");
    ask(host.pid, "set dump_at=10M");
    host_ask(&host, "setns");
    eventually(shell("ls sets/*/heap.capture").status == 0);
    ck_assert_int_ne(shell("ls sets/*/heap.capture.part").status, 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_set_has_the_name_that_the_program_was_started_by)
{
    ck_assert_int_eq(symlink(HOSTS "leaker", "my-server"), 0);
    struct host host = host_start(PRELOAD "HPCMD_OPTIONS=dump_dir=sets ./my-server");
    assert_contains(cross(&host, "leak 12"), "/sets/hpcmd-my_server-2");
}

START_TEST(a_replaced_program_gives_no_wrong_names)
{
    ck_assert_int_eq(shell("cp " HOSTS "leaker .").status, 0);
    struct host host = host_start(PRELOAD "HPCMD_OPTIONS=profile,dump_dir=sets ./leaker");
    cross(&host, "leak 12");
    host_finish(&host);
    assert_contains(hpcmd("analyze sets").out, "open_orders");
    ck_assert_int_eq(shell("rm leaker && cp " HOSTS "figures leaker").status, 0);
    const char *report = hpcmd("analyze sets").out;
    assert_contains(report, "leaker+0x");
    assert_contains(report, "has been replaced");
    ck_assert_ptr_null(strstr(report, "take_orders"));
}

START_TEST(the_list_of_system_calls_covers_the_jobs_and_a_filter_that_kills_them_is_respected)
{
    require_root();
    struct host host = attaching_start_allowing_our_calls();
    ask(host.pid, "set timeline=100ms trim_interval=100ms dump_dir=sets dump_keep=1");
    for (int i = 1; i <= 2; i++) {
        ask(host.pid, "set dump_at=%d", i);
        eventually(jobs_counter(host.pid, "evidence_written") == i);
    }
    ck_assert_int_eq(host_finish(&host), 0);
    host = host_start(HOSTS "filtered kill %d " HOSTS "leaker", SYS_mkdirat);
    assert_contains(hpcmd("%d set dump_at=1", host.pid).err, "seccomp");
    ask(host.pid, "set timeline=1s");
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    cgroup_create();
    int status = RUN_TESTS(
        a_leaking_host_leaves_evidence_with_names_before_it_is_killed,
        a_host_that_is_killed_midway_leaves_only_whole_files,
        a_host_that_stops_just_past_the_threshold_is_not_killed,
        a_host_that_rewrites_all_its_pages_during_the_dump_is_not_killed,
        a_dump_into_memory_takes_at_most_a_quarter_of_the_room, each_crossing_writes_one_set,
        a_child_that_is_born_over_the_threshold_has_to_grow_itself,
        a_small_program_that_starts_in_a_full_cgroup_writes_nothing,
        the_event_of_a_set_has_the_size_of_its_files, the_oldest_sets_go_by_number_and_by_size,
        rotation_follows_no_link_and_leaves_what_is_not_its_own, a_folder_that_has_gone_is_reported,
        a_file_that_cannot_be_written_harms_no_host_and_leaves_nothing,
        a_dump_that_a_call_of_the_host_cuts_short_is_taken_again,
        a_set_has_the_name_that_the_program_was_started_by, a_replaced_program_gives_no_wrong_names,
        the_list_of_system_calls_covers_the_jobs_and_a_filter_that_kills_them_is_respected);
    cgroup_remove();
    return status;
}

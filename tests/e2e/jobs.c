/* `set`, the sampler, the events and the automatic trim. */
#include <stdlib.h>
#include <time.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/attaching.h"
#include "tests/support/guest.h"
#include "tests/support/jobs.h"

static const char *options_of(pid_t pid)
{
    json_t *result = ask(pid, "set");
    json_object_del(result, "counters");
    return json_dumps(result, JSON_SORT_KEYS);
}

static const char *agent_status(pid_t pid, const char *pattern)
{
    const char *line =
        shell("grep -h '%s' $(grep -l hpcmd-agent /proc/%d/task/*/status)", pattern, pid).out;
    ck_assert_str_ne(line, "");
    return line;
}

static bool sleeps(pid_t pid)
{
    const char *before = agent_status(pid, "ctxt_switches");
    usleep(1200000);
    return strcmp(before, agent_status(pid, "ctxt_switches")) == 0;
}

static void await_samples(pid_t pid, int64_t more)
{
    int64_t wanted = jobs_counter(pid, "samples") + more;
    eventually(jobs_counter(pid, "samples") >= wanted);
}

static int64_t from_end(const json_t *timeline, const char *key, size_t back)
{
    const json_t *column = jobs_column(timeline, key);
    return json_integer_value(json_array_get(column, json_array_size(column) - 1 - back));
}

static double number(const json_t *object, const char *key)
{
    ck_assert_msg(json_is_number(json_object_get(object, key)), "%s is no number", key);
    return json_number_value(json_object_get(object, key));
}

START_TEST(set_changes_options_and_off_leaves_an_agent_that_never_wakes)
{
    struct host host = host_start(LEAKER(""));
    const char *defaults = options_of(host.pid);
    json_t *result = ask(
        host.pid,
        "set timeline=100ms --trim-interval 5m dump_at=1G dump_dir=. children profile=1M log=log");
    ck_assert_int_eq(figure(result, "timeline_ms"), 100);
    ck_assert_int_eq(figure(result, "trim_interval_ms"), 300000);
    ck_assert_int_eq(figure(result, "dump_at_bytes"), GIB);
    ck_assert_str_eq(json_get_text(result, "dump_dir"), text("%s/.", getcwd(NULL, 0)));
    ck_assert_int_eq(figure(ask(host.pid, "profile_dump"), "interval_bytes"), MIB);
    assert_contains(hpcmd("%d set", host.pid).out, "trim_interval  5");
    assert_contains(shell("cat log").out, "running set");
    ask(host.pid, "set timeline=0 trim_interval=off dump_at=off dump_dir=off children=no "
                  "profile=off log=off");
    ck_assert_str_eq(options_of(host.pid), defaults);
    eventually(sleeps(host.pid));
}

START_TEST(a_bad_value_changes_nothing)
{
    static const char *const bad[] = {
        "trim_interval=soon", "trim_interval=1ms",        "dump_at=100%",       "dump_at=0%",
        "dump_at=5.5%",       "dump_dir=/no/such/folder", "dump_dir=/dev/null", "dump_keep=0",
        "log=/no/such/file",  "socket=/no/such/socket",   "profile=2M"};
    struct host host = host_start(LEAKER("timeline=1h,profile=1M"));
    const char *before = options_of(host.pid);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        ck_assert_msg(hpcmd("%d set timeline=1s children %s", host.pid, bad[i]).status != 0,
                      "%s passed", bad[i]);
        ck_assert_str_eq(options_of(host.pid), before);
    }
    struct outcome started = hpcmd("run dump_at=1G,dump_dir=/no/such/folder -- true");
    ck_assert_int_eq(started.status, 0);
    assert_contains(started.err, "cannot write into /no/such/folder");
}

START_TEST(a_socket_can_be_added_but_not_moved)
{
    struct host host = host_start(LEAKER(""));
    ask(host.pid, "set socket=agent.sock");
    ck_assert_int_eq(figure(parse(hpcmd("./agent.sock sample --json").out), "pid"), host.pid);
    assert_contains(hpcmd("%d set socket=other.sock", host.pid).err, "cannot be moved");
    ck_assert_int_eq(host_finish(&host), 0);
    ck_assert_str_eq(shell("ls").out, "");
}

START_TEST(a_socket_that_could_not_be_opened_is_not_reported_and_can_be_tried_again)
{
    struct host host = host_start(LEAKER("socket=later/agent.sock"));
    const json_t *options = ask(host.pid, "set");
    ck_assert_ptr_null(json_object_get(options, "socket"));
    assert_contains(notes_of(options), "does not listen on");
    ask(host.pid, "set timeline=1s");
    ck_assert_int_ne(hpcmd("%d set socket=later/agent.sock", host.pid).status, 0);
    shell("mkdir later");
    assert_contains(json_get_text(ask(host.pid, "set socket=later/agent.sock"), "socket"),
                    "later/agent.sock");
    ck_assert_int_eq(figure(parse(hpcmd("later/agent.sock sample --json").out), "pid"), host.pid);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(samples_are_the_kernels_and_glibcs_figures_and_keep_a_brief_peak)
{
    struct host host = host_start(HPCMD " run --timeline 100ms -- " HOSTS "leaker");
    await_samples(host.pid, 1);
    host_ask(&host, "spike 60");
    await_samples(host.pid, 2);
    int64_t in_use = atol(host_ask(&host, "leak 20"));
    json_t *timeline = NULL;
    eventually(from_end(timeline = ask(host.pid, "timeline"), "heap_in_use_bytes", 1) == in_use);
    /* That sample may have read RSS while the host still grew. */
    await_samples(host.pid, 1);
    timeline = ask(host.pid, "timeline");
    assert_near(from_end(timeline, "rss_bytes", 1), kernel_figure(host.pid, "status", "VmRSS"),
                MIB);
    assert_near(from_end(timeline, "time_ms", 0), time(NULL) * 1000, 20000);
    ck_assert_int_eq(from_end(timeline, "threads", 1), 2);
    ck_assert_int_eq(figure(timeline, "interval_ms"), 100);
    int64_t peak = 0;
    for (size_t i = 0; i < json_array_size(jobs_column(timeline, "time_ms")); i++) {
        peak = (int64_t)max_u64(peak, from_end(timeline, "rss_peak_bytes", i));
    }
    assert_near(peak, kernel_figure(host.pid, "status", "VmHWM"), MIB);
    const json_t *sample = ask(host.pid, "sample --resident");
    ck_assert_int_eq(figure(sample, "heap_in_use_bytes"), in_use);
    assert_near(figure(sample, "rss_bytes"), kernel_figure(host.pid, "status", "VmRSS"), MIB);
}

/* The last sample is not the job's: it is taken for the answer. */
static size_t first_with_heap(const json_t *timeline)
{
    const json_t *column = json_object_get(json_object_get(timeline, "samples"), "heap_free_bytes");
    for (size_t i = 0; i + 1 < json_array_size(column); i++) {
        if (json_is_integer(json_array_get(column, i))) {
            return i;
        }
    }
    return SIZE_MAX;
}

START_TEST(a_slow_allocator_is_left_alone_while_the_kernel_is_still_asked)
{
    struct host host = host_start(LEAKER(""));
    host_ask(&host, "crumbs 48");
    host_ask(&host, "thin");
    ask(host.pid, "set timeline=100ms");
    eventually(first_with_heap(ask(host.pid, "timeline")) != SIZE_MAX);
    /* Walking 1.5 million free chunks takes over 3 ms, which pays for three seconds. */
    size_t first = first_with_heap(ask(host.pid, "timeline"));
    await_samples(host.pid, (int64_t)first + 4);
    const json_t *timeline = ask(host.pid, "timeline");
    ck_assert(json_is_null(json_array_get(jobs_column(timeline, "heap_free_bytes"), first + 1)));
    ck_assert(json_is_integer(json_array_get(jobs_column(timeline, "rss_bytes"), first + 1)));
    eventually(figure(ask(host.pid, "sample"), "heap_age_ms") > 0);
}

static void expect_phases(const json_t *event, const char *expected)
{
    const char *names = "";
    double end_ms = 0;
    size_t i = 0;
    const json_t *phase = NULL;
    json_array_foreach (json_object_get(event, "phases"), i, phase) {
        names = text("%s%s ", names, json_get_text(phase, "name"));
        ck_assert_double_eq_tol(number(phase, "offset_ms"), end_ms, 0.01);
        end_ms += number(phase, "duration_ms");
    }
    ck_assert_str_eq(names, expected);
    ck_assert_double_eq_tol(end_ms, number(event, "duration_ms"), 0.01);
}

START_TEST(trims_dumps_and_profiles_are_events_with_phases_and_figures)
{
    struct host host = host_start(LEAKER("timeline=1h"));
    ask(host.pid, "profile_start");
    host_ask(&host, "leak 40");
    int64_t in_use = atol(host_ask(&host, "thin"));
    int64_t rss_before = kernel_figure(host.pid, "status", "VmRSS");
    const json_t *trim = ask(host.pid, "trim");
    int64_t rss_after = kernel_figure(host.pid, "status", "VmRSS");
    const json_t *dump = ask(host.pid, "heap_dump dump");
    ask(host.pid, "profile_stop");
    ck_assert_int_eq(hpcmd("%d profile_dump", host.pid).status, 1);
    const json_t *timeline = ask(host.pid, "timeline");

    expect_phases(jobs_event(timeline, "trim"), "measure_before release measure_after ");
    const json_t *args = json_object_get(jobs_event(timeline, "trim"), "args");
    assert_near(figure(args, "rss_before_bytes"), rss_before, MIB);
    assert_near(figure(args, "rss_after_bytes"), rss_after, MIB);
    ck_assert_int_eq(figure(args, "heap_in_use_before_bytes"), in_use);
    ck_assert_int_gt(figure(args, "heap_free_after_bytes"), 35 * MIB);
    ck_assert_int_eq(figure(args, "released_bytes"), figure(trim, "released_bytes"));
    ck_assert_int_eq(jobs_counter(host.pid, "trim_released_bytes"), figure(trim, "released_bytes"));

    const json_t *event = jobs_event(timeline, "heap_dump");
    expect_phases(event, "measure_before prepare pause scan write measure_after ");
    ck_assert_int_eq(figure(json_object_get(event, "args"), "blocks"), figure(dump, "blocks"));
    ck_assert_double_eq(number(json_object_get(event, "args"), "pause_ms"),
                        number(dump, "pause_ms"));

    expect_phases(jobs_event(timeline, "profile"), "hook record unhook ");
    args = json_object_get(jobs_event(timeline, "profile"), "args");
    ck_assert_int_lt(figure(args, "heap_in_use_before_bytes"), in_use);
    ck_assert_int_eq(figure(args, "heap_in_use_after_bytes"), in_use);
    ck_assert_str_eq(json_get_text(jobs_event(timeline, "profile_dump"), "error"), "failed");
}

START_TEST(without_a_sampler_there_are_events_one_sample_and_the_way_to_start_it)
{
    struct host host = host_start(LEAKER(""));
    ask(host.pid, "trim --dry-run");
    ask(host.pid, "trim");
    const json_t *timeline = ask(host.pid, "timeline");
    ck_assert_uint_eq(json_array_size(jobs_column(timeline, "rss_bytes")), 1);
    ck_assert_uint_eq(json_array_size(json_object_get(timeline, "events")), 1);
    assert_contains(hpcmd("%d timeline", host.pid).out, "set timeline=10s");
}

START_TEST(an_application_adds_events_whose_numbers_and_text_stay_what_they_are)
{
    struct host host = host_start(HOSTS "eventful");
    ck_assert_str_eq(host_ask(&host, "gc"), "0");
    ck_assert_str_eq(host_ask(&host, "bad"), "10");
    const json_t *timeline = ask(host.pid, "timeline");
    ck_assert_uint_eq(json_array_size(json_object_get(timeline, "events")), 2);
    const json_t *event = jobs_event(timeline, "gc");
    ck_assert_double_eq(number(event, "duration_ms"), 12.5);
    ck_assert_str_eq(json_dumps(json_object_get(event, "args"), JSON_COMPACT),
                     "{\"freed_bytes\":5000000000,\"mark_ms\":1.25,\"\\\\xff\\\\x1b[2J\":-3}");
    ck_assert_str_eq(json_get_text(jobs_event(timeline, "<b>\\xfe\\x0a"), "source"), "application");
    ck_assert_str_eq(host_ask(&host, "start"), "0");
    await_samples(host.pid, 2);
}

static size_t count_whole_floods(const json_t *timeline)
{
    size_t floods = 0;
    size_t i = 0;
    const json_t *event = NULL;
    json_array_foreach (json_object_get(timeline, "events"), i, event) {
        const json_t *args = json_object_get(event, "args");
        if (strcmp(json_get_text(event, "name"), "flood") == 0) {
            ck_assert_int_eq(figure(args, "a"), figure(args, "l"));
            floods++;
        }
    }
    return floods;
}

START_TEST(a_flood_of_events_tears_none_is_counted_and_spares_the_agents_own)
{
    struct host host = host_start(HOSTS "eventful");
    ask(host.pid, "trim");
    ck_assert_str_eq(host_ask(&host, "flood"), "flooding");
    for (int i = 0; i < 10; i++) {
        count_whole_floods(ask(host.pid, "timeline"));
    }
    ck_assert_str_eq(host_read(&host), "0");
    const json_t *timeline = ask(host.pid, "timeline");
    ck_assert_uint_eq(count_whole_floods(timeline), 184);
    ck_assert_int_eq(figure(timeline, "dropped_events"), 200000 - 184);
    jobs_event(timeline, "trim");
}

START_TEST(the_automatic_trim_skips_until_there_is_a_gain_and_counts_it)
{
    struct host host = host_start(LEAKER("trim_interval=100ms"));
    host_ask(&host, "leak 40");
    eventually(jobs_counter(host.pid, "auto_trims_skipped") >= 2);
    ck_assert_int_eq(jobs_counter(host.pid, "auto_trims"), 0);
    ask(host.pid, "set trim_interval=off");
    host_ask(&host, "thin");
    int64_t before = kernel_figure(host.pid, "status", "VmRSS");
    ask(host.pid, "set trim_interval=100ms");
    eventually(jobs_counter(host.pid, "auto_trims") == 1);
    int64_t fall = before - kernel_figure(host.pid, "status", "VmRSS");
    /* Each of the 160 blocks that stay pins at most two pages. */
    ck_assert_int_gt(fall, 35 * MIB - 160 * 2 * (getpagesize() - 4 * KIB));
    assert_near(jobs_counter(host.pid, "auto_trim_released_bytes"), fall, MIB);
    ck_assert_int_eq(jobs_counter(host.pid, "trims"), 0);
    const json_t *event = jobs_event(ask(host.pid, "timeline"), "trim");
    ck_assert_str_eq(json_get_text(event, "source"), "automatic");
    expect_phases(event, "predict measure_before release measure_after ");
    ck_assert_double_ge(
        number(json_object_get(ask(host.pid, "sample"), "counters"), "auto_trim_ms"),
        number(event, "duration_ms"));
}

START_TEST(the_automatic_trim_backs_off_from_a_host_that_takes_the_pages_back)
{
    struct host host = host_start(LEAKER("trim_interval=100ms") " seesaw");
    /* Rests of 2, 4 and 8 rounds follow the first three trims. */
    eventually(jobs_counter(host.pid, "auto_trims") >= 1);
    eventually(jobs_counter(host.pid, "auto_trims_deferred") >= 12);
    ck_assert_int_le(jobs_counter(host.pid, "auto_trims"), 6);
}

START_TEST(jobs_go_on_when_the_thread_steps_aside_more_often_than_they_are_due)
{
    require_root();
    struct host host = host_start(LEAKER("timeline=200ms,trim_interval=300ms"));
    const char *thread = agent_status(host.pid, "^Pid");
    host_ask(&host, "leak 20");
    host_ask(&host, "thin");
    eventually(
        (host_ask(&host, "setns"), kernel_figure(host.pid, "status", "VmRSS") < 10 * (int64_t)MIB));
    ck_assert_str_ne(agent_status(host.pid, "^Pid"), thread);
    await_samples(host.pid, 1);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_child_has_the_jobs_only_with_children_and_a_history_of_its_own)
{
    struct host host = host_start(LEAKER("timeline=100ms"));
    ask(host.pid, "trim");
    await_samples(host.pid, 2);
    ck_assert_int_eq(kernel_figure(atoi(host_ask(&host, "fork")), "status", "Threads"), 1);
    ask(host.pid, "set children");
    int64_t forked_ms = figure(ask(host.pid, "sample"), "time_ms");
    pid_t child = atoi(host_ask(&host, "fork"));
    eventually(hpcmd("%d set --no-attach", child).status == 0);
    await_samples(child, 2);
    const json_t *timeline = ask(child, "timeline");
    ck_assert_int_ge(json_integer_value(json_array_get(jobs_column(timeline, "time_ms"), 0)),
                     forked_ms - 2);
    ck_assert_uint_eq(json_array_size(json_object_get(timeline, "events")), 0);
    ck_assert_int_eq(jobs_counter(child, "trims"), 0);
    ck_assert_int_eq(jobs_counter(host.pid, "trims"), 1);
}

START_TEST(an_attached_agent_stays_while_a_job_runs)
{
    require_root();
    struct host host = host_start(HOSTS "leaker");
    ck_assert_int_eq(shell("HPCMD_IDLE=300ms " HPCMD " %d set trim_interval=1h", host.pid).status,
                     0);
    usleep(1200000);
    ck_assert_int_eq(attaching_agent_threads(host.pid), 1);
    assert_contains(hpcmd("%d detach", host.pid).err, "trim_interval=off");
    ask(host.pid, "set trim_interval=off");
    eventually(attaching_agent_threads(host.pid) == 0);
}

int main(void)
{
    return RUN_TESTS(set_changes_options_and_off_leaves_an_agent_that_never_wakes,
                     a_bad_value_changes_nothing, a_socket_can_be_added_but_not_moved,
                     a_socket_that_could_not_be_opened_is_not_reported_and_can_be_tried_again,
                     samples_are_the_kernels_and_glibcs_figures_and_keep_a_brief_peak,
                     a_slow_allocator_is_left_alone_while_the_kernel_is_still_asked,
                     trims_dumps_and_profiles_are_events_with_phases_and_figures,
                     without_a_sampler_there_are_events_one_sample_and_the_way_to_start_it,
                     an_application_adds_events_whose_numbers_and_text_stay_what_they_are,
                     a_flood_of_events_tears_none_is_counted_and_spares_the_agents_own,
                     the_automatic_trim_skips_until_there_is_a_gain_and_counts_it,
                     the_automatic_trim_backs_off_from_a_host_that_takes_the_pages_back,
                     jobs_go_on_when_the_thread_steps_aside_more_often_than_they_are_due,
                     a_child_has_the_jobs_only_with_children_and_a_history_of_its_own,
                     an_attached_agent_stays_while_a_job_runs);
}

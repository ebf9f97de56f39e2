#include "cli/verdict/observe.h"

#include <string.h>

#include "cli/profile/profile.h"
#include "cli/profile/recording.h"
#include "cli/profile/wait.h"
#include "cli/render/table.h"
#include "cli/verdict/causes.h"
#include "cli/verdict/series.h"
#include "common/os/system.h"

/* The least growth that is reported then has 16 samples. */
#define FIRST_INTERVAL_BYTES (32 * KIB)

enum {
    /* Above this many samples a second in the first moments, a longer interval is chosen. */
    MAX_SAMPLES_A_SECOND = 4000,
    PROBE_MS = 200,
    SAMPLES = 60,
    MIN_PERIOD_MS = 200,
    SAMPLE_TIMEOUT_MS = 1000,
    LISTED_ROWS = 10,
    /* A time until the limit is given after this long a span, and up to so many times its length.
     */
    MIN_SPAN_MS = 5000,
    MAX_SPANS = 1000
};

enum profile_source {
    PROFILE_NONE,
    PROFILE_OURS,
    PROFILE_THEIRS
};

struct observation {
    struct task *task;
    struct recording recording;
    enum profile_source source;
    json_t *remarks; /* only its notes */
    json_t *samples;
    uint64_t start_ns;
    uint64_t period_ms;
    uint64_t next_sample_ns;
    uint64_t deadline_ns; /* of --timeout, which the wait does not use up */
};

static bool start_at(struct observation *observation, uint64_t interval_bytes, struct error *err)
{
    json_t *params = json_object();
    json_put_figure(params, "interval", interval_bytes);
    bool ok = recording_start(&observation->recording, observation->task, params, err);
    json_decref(params);
    return ok;
}

static bool start_at_fitting_interval(struct observation *observation, struct error *err)
{
    if (!start_at(observation, FIRST_INTERVAL_BYTES, err)) {
        return false;
    }
    system_sleep_ms(PROBE_MS);
    json_t *dump = recording_dump(&observation->recording, observation->deadline_ns, err);
    if (dump == NULL) {
        return false;
    }
    double bytes_a_second = json_number_value(json_object_get(dump, "allocated_bytes")) * 1000 /
                            clock_ms_since(observation->recording.started_ns);
    json_decref(dump);
    uint64_t interval_bytes = FIRST_INTERVAL_BYTES;
    while (bytes_a_second / (double)interval_bytes > MAX_SAMPLES_A_SECOND && interval_bytes < GIB) {
        interval_bytes *= 2;
    }
    if (interval_bytes == FIRST_INTERVAL_BYTES) {
        return true;
    }
    recording_stop(&observation->recording, observation->deadline_ns, observation->remarks);
    return start_at(observation, interval_bytes, err);
}

static void begin_profile(struct observation *observation, const struct look *first)
{
    struct error failure;
    if (observation->task->session->is_outside) {
        json_put_note(observation->remarks, "who allocates is not known: a profile needs an agent");
    } else if (json_object_get(first->blocks, "interval_bytes") != NULL) {
        observation->source = PROFILE_THEIRS;
        json_put_note(observation->remarks,
                      "a profile was already running, and is left running; its stacks also count "
                      "what was allocated before this command");
    } else if (start_at_fitting_interval(observation, &failure)) {
        observation->source = PROFILE_OURS;
    } else {
        json_put_note(observation->remarks, "who allocates is not known: %s", failure.message);
    }
}

/* A sample that fails is only missing from the chart. */
static void take_sample(struct observation *observation)
{
    struct error missed;
    json_t *reply =
        recording_call(observation->task, "sample", clock_after_ms(SAMPLE_TIMEOUT_MS), &missed);
    if (reply != NULL) {
        series_add(observation->samples, reply, (uint64_t)clock_ms_since(observation->start_ns));
    }
    json_decref(reply);
    session_disconnect(observation->task->session);
    observation->next_sample_ns = clock_after_ms(observation->period_ms);
}

static void step(void *context)
{
    struct observation *observation = context;
    if (clock_now_ns() >= observation->next_sample_ns) {
        take_sample(observation);
    }
    if (observation->source == PROFILE_OURS) {
        recording_renew(&observation->recording);
    }
}

static json_t *read_profile(struct observation *observation)
{
    struct error failure;
    json_t *dump = NULL;
    if (observation->source == PROFILE_OURS) {
        dump = recording_dump(&observation->recording, observation->deadline_ns, &failure);
    } else if (observation->source == PROFILE_THEIRS) {
        dump =
            recording_call(observation->task, "profile_dump", observation->deadline_ns, &failure);
    }
    if (dump == NULL && observation->source != PROFILE_NONE) {
        observation->source = PROFILE_NONE;
        json_put_note(observation->remarks, "who allocates is not known: %s", failure.message);
    }
    return dump;
}

/* The snapshot takes the profile's samples with it, so the profile ends only afterwards. */
static bool look_again(struct observation *observation, struct look *look, struct error *err)
{
    bool absent = false;
    bool ok = session_connect(observation->task->session, observation->deadline_ns, &absent, err) &&
              look_take(observation->task, look, err);
    if (observation->source == PROFILE_OURS) {
        recording_stop(&observation->recording, observation->deadline_ns, observation->remarks);
    }
    return ok;
}

static void put_limit(const struct growth_span *span, int64_t grown_bytes, json_t *result)
{
    const json_t *last = json_array_get(span->samples, json_array_size(span->samples) - 1);
    uint64_t limit = json_get_figure(last, "limit_bytes");
    uint64_t used = json_get_figure(last, "limit_used_bytes");
    if (limit == FIGURE_UNKNOWN || used == FIGURE_UNKNOWN || grown_bytes <= 0) {
        return;
    }
    double spans = (double)(limit - min_u64(used, limit)) / (double)grown_bytes;
    if (span->duration_ms < MIN_SPAN_MS || spans > MAX_SPANS) {
        json_put_note(
            result,
            "the process was watched too briefly to say when it will reach the memory limit");
    } else if (!series_rises_steadily(span->samples)) {
        json_put_note(
            result, "the growth is too uneven to say when the process will reach the memory limit");
    } else {
        json_put_figure(result, "limit_in_ms", (uint64_t)(spans * (double)span->duration_ms));
    }
}

static void put_first_rows(json_t *result, const char *key, const json_t *from)
{
    const json_t *rows = json_object_get(from, key);
    json_t *list = rows != NULL ? json_put_array(result, key) : NULL;
    for (size_t i = 0; i < min_u64(json_array_size(rows), LISTED_ROWS); i++) {
        json_t *row = json_copy(json_array_get(rows, i));
        /* An owner's sites have no names yet, and the findings have those that matter. */
        json_object_del(row, "sites");
        json_array_append_new(list, row);
    }
}

static bool put_growth(const struct growth_span *span, struct error *err)
{
    json_t *result = span->second->stats;
    json_t *findings = json_array();
    bool ok = causes_find(span, findings, err);
    bool has_grown = json_object_get(json_array_get(findings, 0), "cause") != NULL;
    const json_t *standing = json_object_get(result, "findings");
    for (size_t i = 0; i < json_array_size(standing); i++) {
        json_t *finding = json_array_get(standing, i);
        if (strcmp(json_get_text(finding, "kind"), "healthy") != 0) {
            json_array_append(findings, finding);
        }
    }
    json_object_set_new(result, "findings", findings);
    /* The profiler's tables are not the program's growth. */
    int64_t grown_bytes =
        causes_change(span, NULL, "rss_bytes") - causes_change(span, "resident", "agent_bytes");
    json_object_set_new(result, "rss_bytes_delta", json_integer(grown_bytes));
    if (has_grown) {
        put_limit(span, grown_bytes + causes_change(span, NULL, "swap_bytes"), result);
    }
    put_first_rows(result, "owner_growth", span->second->blocks);
    put_first_rows(result, "sites", span->profile);
    json_object_set(result, "interval_bytes", json_object_get(span->profile, "interval_bytes"));
    look_copy_notes(result, span->profile);
    return ok;
}

static bool compare(struct observation *observation, const struct look *first, json_t *dump,
                    struct look *second, struct error *err)
{
    struct session *session = observation->task->session;
    json_t *values = json_object();
    json_t *profile =
        dump != NULL ? profile_finish(dump, &session->process, values, NULL, err) : NULL;
    struct growth_span span = {first,
                               second,
                               profile,
                               observation->samples,
                               (second->taken_ns - first->taken_ns) / NS_PER_MS,
                               session_pid(session)};
    json_put_figure(second->stats, "watched_ms", span.duration_ms);
    bool ok = (dump == NULL || profile != NULL) && put_growth(&span, err);
    json_decref(profile);
    json_decref(values);
    return ok;
}

/* A process that the kernel has just killed is what the operator most wants to know about. */
static void report_end(struct observation *observation, struct look *first, struct look *look,
                       const struct error *cause)
{
    const json_t *samples = observation->samples;
    const json_t *last = json_array_get(samples, json_array_size(samples) - 1);
    *look = *first;
    *first = (struct look){0};
    json_put_note(observation->remarks,
                  "%s after %s, with an RSS of %s at the last sample; the findings are those of "
                  "the first look",
                  process_is_alive(&observation->task->session->process) ? cause->message
                                                                         : "the process ended",
                  units_time(clock_ms_since(observation->start_ns)).text,
                  label_bytes(last, "rss_bytes").text);
    observation->task->failed_check = true;
}

static bool watch(struct observation *observation, struct look *first, struct look *look,
                  struct error *err)
{
    struct task *task = observation->task;
    struct wait wait = {json_get_figure(task->values, "for"), step, observation, false};
    observation->period_ms = max_u64(wait.duration_ms / SAMPLES, MIN_PERIOD_MS);
    begin_profile(observation, first);
    uint64_t wait_start_ns = clock_now_ns();
    take_sample(observation);
    if (!wait_for(task->session, &wait, err)) {
        wait_release();
        report_end(observation, first, look, err);
        return true;
    }
    take_sample(observation);
    observation->deadline_ns += observation->deadline_ns != 0 ? clock_now_ns() - wait_start_ns : 0;
    if (wait.was_interrupted) {
        json_put_note(observation->remarks, "interrupted after %s of %s",
                      units_time(clock_ms_since(wait_start_ns)).text,
                      label_time(task->values, "for").text);
    }
    json_t *dump = read_profile(observation);
    bool ok = look_again(observation, look, err);
    wait_release();
    if (!ok) {
        json_decref(dump);
        look_free(look);
        report_end(observation, first, look, err);
        return true;
    }
    return compare(observation, first, dump, look, err);
}

bool observe_growth(struct task *task, struct look *look, struct error *err)
{
    if (task->session->core != NULL) {
        error_set(err, ERROR_UNSUPPORTED, "--for needs a running process, not a core file");
        return error_hint(err, "compare two with: hpcmd analyze CORE EARLIER_CORE");
    }
    struct look first = {0};
    struct observation observation = {.task = task,
                                      .remarks = json_object(),
                                      .samples = json_array(),
                                      .deadline_ns = task->session->client.deadline_ns};
    bool ok = look_take(task, &first, err) && wait_hold(err);
    observation.start_ns = first.taken_ns;
    ok = ok && watch(&observation, &first, look, err);
    if (ok) {
        json_object_set(look->stats, "samples", observation.samples);
        look_copy_notes(look->stats, observation.remarks);
    }
    look_free(&first);
    json_decref(observation.samples);
    json_decref(observation.remarks);
    return ok;
}

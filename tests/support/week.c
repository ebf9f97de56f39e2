#include "tests/support/week.h"

#include "cli/files/output.h"
#include "cli/timeline/timeline.h"

static void push(json_t *samples, const char *key, int64_t value)
{
    json_t *column = json_object_get(samples, key);
    json_array_append_new(column != NULL ? column : json_put_array(samples, key),
                          value >= 0 ? json_integer(value) : json_null());
}

static int64_t heap_at(int64_t ms)
{
    return (int64_t)(100 * MIB + 2 * MIB * ms / WEEK_HOUR_MS);
}

static void push_event(json_t *events, const char *name, const char *source, int64_t ms)
{
    json_array_append_new(
        events, json_pack("{s:s,s:s,s:f,s:f,s:[{s:s,s:f,s:f}],s:{s:I,s:I}}", "name", name, "source",
                          source, "time_ms", (double)(WEEK_START_MS + ms) + 0.25, "duration_ms",
                          12.5, "phases", "name", "release", "offset_ms", 0.5, "duration_ms", 11.0,
                          "args", "rss_before_bytes", heap_at(ms) + 64 * (json_int_t)MIB,
                          "rss_after_bytes", heap_at(ms) + 40 * (json_int_t)MIB));
}

json_t *week_timeline(void)
{
    json_t *timeline = json_pack("{s:i,s:s,s:i,s:I}", "pid", 42, "process", "server", "interval_ms",
                                 10000, "limit_bytes", 600 * (json_int_t)MIB);
    json_t *samples = json_put_object(timeline, "samples");
    json_t *events = json_put_array(timeline, "events");
    int count = 0;
    for (int64_t ms = 0; ms <= 168 * WEEK_HOUR_MS; ms += ms < 164 * WEEK_HOUR_MS ? 600000 : 10000) {
        if (ms > 60 * WEEK_HOUR_MS && ms < 72 * WEEK_HOUR_MS) {
            continue;
        }
        int64_t untrimmed = (int64_t)(2 * MIB * (ms % (12 * WEEK_HOUR_MS)) / WEEK_HOUR_MS);
        int64_t rss = heap_at(ms) + 40 * (int64_t)MIB + untrimmed;
        push(samples, "time_ms", WEEK_START_MS + ms);
        push(samples, "rss_bytes", rss);
        push(samples, "rss_peak_bytes", ms == 100 * WEEK_HOUR_MS ? 550 * (int64_t)MIB : rss);
        push(samples, "heap_in_use_bytes", count++ % 7 == 3 ? -1 : heap_at(ms));
        push(samples, "heap_free_bytes", 8 * (int64_t)MIB + untrimmed);
        push(samples, "threads", 8 + ms / (48 * WEEK_HOUR_MS));
        if (ms > 0 && untrimmed == 0) {
            push_event(events, "trim", "automatic", ms);
        }
    }
    push_event(events, WEEK_HOSTILE, "application", 84 * WEEK_HOUR_MS);
    push_event(events, WEEK_HOSTILE, "application", 84 * WEEK_HOUR_MS + 5);
    return timeline;
}

void week_write(const json_t *timeline, const char *name)
{
    struct output output;
    struct error err;
    ck_assert_msg(output_open(&output, name, 0, true, &err) &&
                      timeline_write(timeline, name, output_sink(&output), &err) &&
                      output_commit(&output, &err),
                  "%s", err.message);
    output_close(&output);
}

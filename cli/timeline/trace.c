/* The Chrome trace-event format. Times are microseconds since 1970. */
#include <math.h>
#include <string.h>

#include "cli/timeline/series.h"
#include "common/array.h"

enum {
    MAX_LANES = 64
};

struct trace {
    struct buffer text;
    json_int_t pid;
    /* A viewer drops an event that overlaps another on its thread without lying inside it. So
     * events are dealt out to lanes, which pass for threads. */
    struct lane {
        const char *source;
        json_int_t end_us;
    } lanes[MAX_LANES];
    size_t lane_count;
    size_t event_count;
};

/* Takes over `event`. */
static void append(struct trace *trace, json_t *event)
{
    trace->text.failed =
        json_object_set_new(event, "pid", json_integer(trace->pid)) != 0 || trace->text.failed;
    buffer_printf(&trace->text, "%s\n", trace->event_count++ > 0 ? "," : "");
    json_append_to(&trace->text, event);
    json_decref(event);
}

static json_int_t microseconds(const json_t *object, const char *key)
{
    return llround(json_number_value(json_object_get(object, key)) * 1000);
}

static void append_counter(struct trace *trace, const char *name, const char *key, uint64_t time_ms,
                           uint64_t value)
{
    if (value != FIGURE_UNKNOWN) {
        append(trace, json_pack("{s:s,s:s,s:I,s:I,s:{s:I}}", "name", name, "ph", "C", "ts",
                                (json_int_t)time_ms * 1000, "tid", trace->pid, "args", key,
                                (json_int_t)value));
    }
}

static void append_samples(struct trace *trace, const json_t *clean)
{
    for (size_t i = 0; i < series_length(clean); i++) {
        uint64_t time_ms = series_at(clean, "time_ms", i);
        for (const struct series *series = series_table; series->key != NULL; series++) {
            append_counter(trace, series->title, series->key, time_ms,
                           series_at(clean, series->key, i));
            if (series->peak_key != NULL) {
                append_counter(trace, series->peak_title, series->peak_key, time_ms,
                               series_at(clean, series->peak_key, i));
            }
        }
    }
}

/* Returns its thread id. */
static json_int_t take_lane(struct trace *trace, const char *source, json_int_t start_us,
                            json_int_t end_us)
{
    size_t at = 0;
    while (at < trace->lane_count && at + 1 < MAX_LANES &&
           (strcmp(trace->lanes[at].source, source) != 0 || trace->lanes[at].end_us > start_us)) {
        at++;
    }
    json_int_t tid = trace->pid + 1 + (json_int_t)at;
    if (at == trace->lane_count) {
        trace->lane_count++;
        append(trace, json_pack("{s:s,s:s,s:I,s:{s:s}}", "name", "thread_name", "ph", "M", "tid",
                                tid, "args", "name", source));
    }
    trace->lanes[at] = (struct lane){source, end_us};
    return tid;
}

/* Rounding must not push a phase into the one before it, or out of its event. */
static void append_phases(struct trace *trace, const json_t *phases, json_int_t tid,
                          uint64_t start_us, uint64_t end_us)
{
    uint64_t free_us = start_us;
    for (size_t i = 0; i < json_array_size(phases); i++) {
        const json_t *phase = json_array_get(phases, i);
        uint64_t from_us = start_us + (uint64_t)microseconds(phase, "offset_ms");
        uint64_t to_us = from_us + (uint64_t)microseconds(phase, "duration_ms");
        from_us = min_u64(max_u64(from_us, free_us), end_us);
        free_us = min_u64(max_u64(to_us, from_us), end_us);
        append(trace, json_pack("{s:s,s:s,s:s,s:I,s:I,s:I,s:{s:O}}", "name",
                                json_get_text(phase, "name"), "cat", "phase", "ph", "X", "ts",
                                (json_int_t)from_us, "dur", (json_int_t)(free_us - from_us), "tid",
                                tid, "args", "duration_ms", json_object_get(phase, "duration_ms")));
    }
}

static void append_event(struct trace *trace, const json_t *event)
{
    json_int_t start_us = microseconds(event, "time_ms");
    json_int_t duration_us = microseconds(event, "duration_ms");
    const char *source = json_get_text(event, "source");
    json_int_t tid = take_lane(trace, source, start_us, start_us + duration_us);
    json_t *arguments = json_copy(json_object_get(event, "args"));
    json_object_set(arguments, "error", json_object_get(event, "error"));
    append(trace, json_pack("{s:s,s:s,s:s,s:I,s:I,s:I,s:o}", "name", json_get_text(event, "name"),
                            "cat", source, "ph", "X", "ts", start_us, "dur", duration_us, "tid",
                            tid, "args", arguments));
    append_phases(trace, json_object_get(event, "phases"), tid, (uint64_t)start_us,
                  (uint64_t)(start_us + duration_us));
}

bool trace_write(const json_t *clean, struct sink sink, struct error *err)
{
    uint64_t pid = json_get_figure(clean, "pid");
    struct trace trace = {.pid = pid < INT32_MAX - MAX_LANES ? (json_int_t)pid : 0};
    buffer_printf(&trace.text, "{\"traceEvents\":[");
    append(&trace, json_pack("{s:s,s:s,s:I,s:{s:s}}", "name", "process_name", "ph", "M", "tid",
                             trace.pid, "args", "name", json_get_text(clean, "process")));
    append_samples(&trace, clean);
    const json_t *events = json_object_get(clean, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        append_event(&trace, json_array_get(events, i));
    }
    json_t *other = json_pack("{s:O*,s:O*,s:O*}", "notes", json_object_get(clean, "notes"),
                              "limit_bytes", json_object_get(clean, "limit_bytes"),
                              "dropped_events", json_object_get(clean, "dropped_events"));
    buffer_printf(&trace.text, "\n],\"displayTimeUnit\":\"ms\",\"otherData\":");
    json_append_to(&trace.text, other);
    buffer_printf(&trace.text, "}\n");
    json_decref(other);
    bool ok = trace.text.failed ? error_no_memory(err)
                                : sink.write(sink.context, trace.text.data, trace.text.size, err);
    buffer_free(&trace.text);
    return ok;
}

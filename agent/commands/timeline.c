#include <string.h>

#include "agent/allocators/choice.h"
#include "agent/allocators/gap.h"
#include "agent/dispatch/handler.h"
#include "agent/history/events.h"
#include "agent/history/history.h"
#include "agent/history/program.h"
#include "agent/history/reading.h"
#include "agent/runtime/settings.h"
#include "common/os/limit.h"
#include "common/os/system.h"
#include "common/text.h"
#include "protocol/evidence.h"

/* Times are kept on the monotonic clock and become dates only here, so a change of the system's
 * date does not distort the timeline. */
struct report {
    int64_t date_shift_ms;
    json_t *events;
};

#define COLUMN(name)                                                                               \
    {                                                                                              \
#name, offsetof(struct memory_sample, name)                                                \
    }
static const struct {
    const char *key;
    size_t offset;
} columns[] = {
    COLUMN(time_ms),           COLUMN(rss_bytes),       COLUMN(rss_peak_bytes),  COLUMN(swap_bytes),
    COLUMN(heap_in_use_bytes), COLUMN(heap_peak_bytes), COLUMN(heap_free_bytes), COLUMN(threads)};

static void put_samples(json_t *object, const struct memory_sample *now, int64_t date_shift_ms)
{
    size_t count = history.samples != NULL ? history.samples->count : 0;
    /* The sampler may have run in this very millisecond. */
    count -= count > 0 && history.samples->items[count - 1].time_ms == now->time_ms ? 1 : 0;
    for (size_t column = 0; column < COUNT_OF(columns); column++) {
        json_t *list = json_put_array(object, columns[column].key);
        int64_t shift_ms = column == 0 ? date_shift_ms : 0; /* the first column is the time */
        bool is_known = false;
        for (size_t i = 0; i <= count; i++) {
            const struct memory_sample *sample = i < count ? &history.samples->items[i] : now;
            uint64_t value = 0;
            memcpy(&value, (const char *)sample + columns[column].offset, sizeof value);
            is_known = is_known || value != FIGURE_UNKNOWN;
            json_array_append_new(list, value != FIGURE_UNKNOWN
                                            ? json_integer((json_int_t)value + shift_ms)
                                            : json_null());
        }
        if (!is_known) {
            json_object_del(object, columns[column].key);
        }
    }
}

static void put_phases(json_t *list, const struct event *event)
{
    int64_t begin_ns = event->start_ns;
    for (size_t i = 0; i < event->phase_count; i++) {
        json_t *phase = json_push_object(list);
        json_put_text(phase, "name", event->phases[i].name);
        json_put_real(phase, "offset_ms", clock_ns_as_ms(begin_ns - event->start_ns));
        json_put_real(phase, "duration_ms",
                      clock_ns_as_ms((int64_t)event->phases[i].end_ns - begin_ns));
        begin_ns = (int64_t)event->phases[i].end_ns;
    }
}

static void put_values(json_t *object, const struct event *event)
{
    for (size_t i = 0; i < event->value_count; i++) {
        double number = event->values[i].number;
        bool is_whole =
            number >= -0x1p53 && number <= 0x1p53 && number == (double)(json_int_t)number;
        json_t *key = json_text(event->values[i].name);
        json_object_set_new(object, json_string_value(key),
                            is_whole ? json_integer((json_int_t)number) : json_real(number));
        json_decref(key);
    }
}

static void add_event(void *context, const struct event *event)
{
    static const char *const sources[] = {"command", "automatic", "application"};
    const struct report *report = context;
    json_t *item = json_push_object(report->events);
    json_put_text(item, "name", event->name);
    json_put_text(item, "source", sources[event->source]);
    json_put_real(item, "time_ms", clock_ns_as_ms(event->start_ns) + (double)report->date_shift_ms);
    json_put_real(item, "duration_ms", clock_ns_as_ms((int64_t)event->end_ns - event->start_ns));
    if (event->error != NULL) {
        json_put_text(item, "error", event->error);
    }
    if (event->phase_count > 0) {
        put_phases(json_put_array(item, "phases"), event);
    }
    put_values(json_put_object(item, "args"), event);
    json_object_set_new(item, "order", json_integer(-event->start_ns));
}

static void put_events(json_t *result, int64_t date_shift_ms)
{
    struct report report = {date_shift_ms, json_put_array(result, "events")};
    json_put_figure(result, "dropped_events", events_each(add_event, &report));
    json_sort_down(report.events, "order");
    for (size_t i = 0; i < json_array_size(report.events); i++) {
        json_object_del(json_array_get(report.events, i), "order");
    }
}

static bool run(const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    struct usage usage;
    if (!usage_read(&usage, err)) {
        return false;
    }
    struct heap_reading heap = reading_heap_polled(false);
    struct memory_sample now =
        reading_as_sample(&usage, heap.age_ms == 0 ? &heap : &reading_of_no_heap);
    uint64_t now_ms = clock_wall_ms();
    int64_t date_shift_ms = (int64_t)now_ms - (int64_t)now.time_ms;
    json_put_figure(result, "format", EVIDENCE_FORMAT);
    json_put_figure(result, "pid", (uint64_t)system_process_id());
    program_put_name(result);
    json_put_figure(result, "now_ms", now_ms);
    json_put_figure(result, "limit_bytes", limit_read().limit_bytes);
    if (settings.timeline_ms != 0) {
        json_put_figure(result, "interval_ms", settings.timeline_ms);
    } else {
        json_put_note(result, "no sampler runs; start it with: hpcmd PID set timeline=10s");
    }
    put_samples(json_put_object(result, "samples"), &now, date_shift_ms);
    put_events(result, date_shift_ms);
    history_put_counters(result);
    if (allocator_note_left_out() != NULL) {
        json_put_note(result, "%s", allocator_note_left_out());
    }
    if (gap_reason(true) != NULL) {
        json_put_note(result, GAP_NOTE, gap_reason(true));
    }
    return true;
}

const struct handler handler_timeline = {.run = run};

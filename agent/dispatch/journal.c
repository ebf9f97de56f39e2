#include "agent/dispatch/journal.h"

#include <stdio.h>
#include <string.h>

#include "agent/history/history.h"
#include "agent/history/reading.h"
#include "agent/runtime/settings.h"
#include "common/array.h"
#include "common/os/system.h"

/* Besides these, every command that takes a snapshot is an event. */
static const struct {
    const char *command;
    const char *phase;
} quick_commands[] = {{"trim", "release"},
                      {"profile_start", "hook"},
                      {"profile_dump", "add_up"},
                      {"profile_stop", "unhook"}};

/* The members of a result that its event repeats. */
static const char *const outcomes[] = {"released_bytes", "blocks",     "bytes",
                                       "file_bytes",     "pause_ms",   "leaked_bytes",
                                       "interval_bytes", "live_bytes", "allocated_bytes"};

/* From profile_start to profile_stop. */
static struct event profile;
static uint64_t profile_generation;

static void put_figure(struct event *event, const char *name, const char *when, uint64_t figure)
{
    char key[EVENT_NAME_BYTES];
    snprintf(key, sizeof key, "%s_%s_bytes", name, when);
    event_put_figure(event, key, figure);
}

/* Asking the allocator costs the host, so it is left to those who have asked for a history. */
static void measure(struct event *event, const char *when, bool may_ask_allocator)
{
    struct usage usage = reading_usage();
    struct heap_reading heap =
        may_ask_allocator && settings_have_job() ? reading_heap_at_once() : reading_of_no_heap;
    put_figure(event, "rss", when, usage.rss_bytes);
    put_figure(event, "swap", when, usage.swap_bytes);
    put_figure(event, "heap_in_use", when, heap.in_use_bytes);
    put_figure(event, "heap_free", when, heap.free_bytes);
}

void journal_begin(struct journal *journal, const char *command, const json_t *params,
                   bool takes_snapshot, struct call_origin origin)
{
    journal->work = takes_snapshot ? "prepare" : NULL;
    for (size_t i = 0; i < COUNT_OF(quick_commands); i++) {
        if (strcmp(command, quick_commands[i].command) == 0 && !json_get_flag(params, "dry_run")) {
            journal->work = quick_commands[i].phase;
        }
    }
    journal->event = journal->work != NULL ? memory_alloc(sizeof *journal->event) : NULL;
    if (journal->event == NULL) {
        return;
    }
    uint64_t now_ns = clock_now_ns();
    event_begin(journal->event, command, origin.source,
                origin.phase != NULL ? origin.start_ns : now_ns);
    if (origin.phase != NULL) {
        event_end_phase(journal->event, origin.phase, now_ns);
    }
    /* `threads` is what one runs on a process that is stuck in malloc. */
    measure(journal->event, "before", strcmp(command, "threads") != 0);
    event_end_phase(journal->event, "measure_before", clock_now_ns());
}

void journal_end_phase(struct journal *journal, uint64_t end_ns, const char *next)
{
    if (journal->event != NULL && strcmp(journal->work, next) != 0) {
        event_end_phase(journal->event, journal->work, end_ns);
        journal->work = next;
    }
}

static void count(const struct event *event, const json_t *result)
{
    struct counters *counters = &history.counters;
    if (strcmp(event->name, "trim") == 0 && event->source == SOURCE_COMMAND) {
        counters->trims++;
        counters->trim_released_bytes +=
            (uint64_t)json_integer_value(json_object_get(result, "released_bytes"));
        counters->trim_ns += event->end_ns - (uint64_t)event->start_ns;
    }
    counters->heap_dumps += strcmp(event->name, "heap_dump") == 0 ? 1 : 0;
    counters->snapshot_pause_ns +=
        (uint64_t)(json_number_value(json_object_get(result, "pause_ms")) * 1e6);
}

static void copy_values(struct event *to, const struct event *from, const char *part_of_name)
{
    for (size_t i = 0; i < from->value_count; i++) {
        if (strstr(from->values[i].name, part_of_name) != NULL) {
            event_put(to, from->values[i].name, from->values[i].number);
        }
    }
}

static void follow_profile(const struct event *event)
{
    if (strcmp(event->name, "profile_start") == 0) {
        event_begin(&profile, "profile", event->source, (uint64_t)event->start_ns);
        copy_values(&profile, event, "_before_");
        copy_values(&profile, event, "interval_bytes");
        event_end_phase(&profile, "hook", event->end_ns);
        profile_generation = history.generation;
    } else if (strcmp(event->name, "profile_stop") == 0 && profile.phase_count == 1 &&
               profile_generation == history.generation) {
        event_end_phase(&profile, "record", (uint64_t)event->start_ns);
        event_end_phase(&profile, "unhook", event->end_ns);
        copy_values(&profile, event, "_after_");
        events_add(&profile);
    }
}

void journal_finish(struct journal *journal, const json_t *result, enum error_code code)
{
    struct event *event = journal->event;
    if (event == NULL) {
        return;
    }
    event_end_phase(event, journal->work, clock_now_ns());
    measure(event, "after", result != NULL && strcmp(event->name, "threads") != 0);
    event_end_phase(event, "measure_after", clock_now_ns());
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        if (json_is_number(json_object_get(result, outcomes[i]))) {
            event_put(event, outcomes[i], json_number_value(json_object_get(result, outcomes[i])));
        }
    }
    event->error = result == NULL ? error_code_name(code) : NULL;
    events_add(event);
    if (result != NULL) {
        count(event, result);
        follow_profile(event);
    }
    memory_free(event);
    journal->event = NULL;
}

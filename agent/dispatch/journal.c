#include "agent/dispatch/journal.h"

#include <stdio.h>
#include <string.h>

#include "agent/history/history.h"
#include "agent/history/reading.h"
#include "agent/runtime/settings.h"
#include "common/array.h"
#include "common/os/system.h"

/* The members of a result that its event repeats. */
static const char *const outcomes[] = {"released_bytes", "blocks",     "bytes",
                                       "file_bytes",     "pause_ms",   "leaked_bytes",
                                       "interval_bytes", "live_bytes", "allocated_bytes"};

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

void journal_begin(struct journal *journal, const char *command, const struct journal_spec *spec,
                   const json_t *params, bool takes_snapshot, struct call_origin origin)
{
    bool is_passive = spec->passive_flag != NULL && json_get_flag(params, spec->passive_flag);
    const char *phase = is_passive ? NULL : spec->phase;
    journal->spec = spec;
    journal->work = takes_snapshot ? "prepare" : phase;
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
    measure(journal->event, "before", !spec->spares_allocator);
    event_end_phase(journal->event, "measure_before", clock_now_ns());
}

void journal_end_phase(struct journal *journal, uint64_t end_ns, const char *next)
{
    if (journal->event != NULL && strcmp(journal->work, next) != 0) {
        event_end_phase(journal->event, journal->work, end_ns);
        journal->work = next;
    }
}

void journal_finish(struct journal *journal, const json_t *result, enum error_code code)
{
    struct event *event = journal->event;
    if (event == NULL) {
        return;
    }
    event_end_phase(event, journal->work, clock_now_ns());
    measure(event, "after", result != NULL && !journal->spec->spares_allocator);
    event_end_phase(event, "measure_after", clock_now_ns());
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        if (json_is_number(json_object_get(result, outcomes[i]))) {
            event_put(event, outcomes[i], json_number_value(json_object_get(result, outcomes[i])));
        }
    }
    event->error = result == NULL ? error_code_name(code) : NULL;
    events_add(event);
    history.counters.snapshot_pause_ns +=
        (uint64_t)(json_number_value(json_object_get(result, "pause_ms")) * 1e6);
    if (result != NULL && journal->spec->record != NULL) {
        journal->spec->record(event, result);
    }
    memory_free(event);
    journal->event = NULL;
}

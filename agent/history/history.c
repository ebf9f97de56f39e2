#include "agent/history/history.h"

#include "agent/history/events.h"
#include "agent/history/reading.h"
#include "common/memory.h"
#include "common/os/system.h"

_Static_assert(sizeof(struct samples) + EVENTS_BYTES < 512 * KIB,
               "the timeline outgrows its promise");

struct history history;

void history_add_sample(const struct memory_sample *sample)
{
    if (history.samples == NULL) {
        history.samples = memory_alloc(sizeof *history.samples);
    }
    if (history.samples != NULL) {
        samples_add(history.samples, sample);
        history.counters.samples++;
    }
}

static void put_time(json_t *object, const char *key, uint64_t ns)
{
    json_put_real(object, key, clock_ns_as_ms((int64_t)ns));
}

void history_put_counters(json_t *result)
{
    const struct counters *counters = &history.counters;
    json_t *object = json_put_object(result, "counters");
    json_put_figure(object, "trims", counters->trims);
    json_put_figure(object, "trim_released_bytes", counters->trim_released_bytes);
    put_time(object, "trim_ms", counters->trim_ns);
    json_put_figure(object, "auto_trims", counters->auto_trims);
    json_put_figure(object, "auto_trims_skipped", counters->auto_trims_skipped);
    json_put_figure(object, "auto_trims_deferred", counters->auto_trims_deferred);
    json_put_figure(object, "auto_trim_released_bytes", counters->auto_trim_released_bytes);
    put_time(object, "auto_trim_ms", counters->auto_trim_ns);
    json_put_figure(object, "heap_dumps", counters->heap_dumps);
    put_time(object, "snapshot_pause_ms", counters->snapshot_pause_ns);
    json_put_figure(object, "evidence_written", counters->evidence_written);
    json_put_figure(object, "evidence_failed", counters->evidence_failed);
    json_put_figure(object, "samples", counters->samples);
    put_time(object, "sampler_ms", counters->sampler_ns);
}

void history_forget(void)
{
    /* The texts are left: another thread may have been replacing one at the fork. */
    memory_free(history.samples);
    history = (struct history){.generation = history.generation + 1};
    events_forget_all();
    reading_forget();
}

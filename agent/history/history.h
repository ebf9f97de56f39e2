/* What the agent remembers of this process. Use it under the handlers' lock. */
#pragma once

#include "agent/history/samples.h"
#include "protocol/json.h"

/* They only grow. */
struct counters {
    uint64_t trims; /* by command */
    uint64_t trim_released_bytes;
    uint64_t trim_ns;
    uint64_t auto_trims;
    uint64_t auto_trims_skipped;  /* rounds that would have gained little */
    uint64_t auto_trims_deferred; /* rounds left out to back off */
    uint64_t auto_trim_released_bytes;
    uint64_t auto_trim_ns; /* with the predictions */
    uint64_t heap_dumps;
    uint64_t snapshot_pause_ns;
    uint64_t evidence_written;
    uint64_t evidence_failed;
    uint64_t samples;
    uint64_t sampler_ns;
};

struct history {
    struct counters counters;
    struct samples *samples; /* NULL before the first */
    char *last_evidence;     /* its folder, or NULL */
    char *evidence_failure;  /* why the last crossing left none, or NULL */
    uint64_t generation;     /* changes in a forked child */
};

extern struct history history;

/* Drops the sample when out of memory. */
void history_add_sample(const struct memory_sample *sample);
void history_put_counters(json_t *result);
/* In a forked child, which starts a history of its own. */
void history_forget(void);

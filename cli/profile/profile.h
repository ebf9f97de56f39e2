/* The result of profile_dump: checked, with names in its stacks, and ranked. */
#pragma once

#include "cli/client/process.h"
#include "cli/files/output.h"
#include "protocol/json.h"

/* In the order of pprof's sample types. */
enum measure {
    MEASURE_ALLOCATED_BLOCKS,
    MEASURE_ALLOCATED_BYTES,
    MEASURE_LIVE_BLOCKS,
    MEASURE_LIVE_BYTES,
    MEASURE_COUNT
};

/* Makes the agent's `reply`, which it takes and which may be NULL, into the command's result, and
 * writes it to `output` unless that is NULL. `process` is zeroed for a stored profile. */
json_t *profile_finish(json_t *reply, const struct process *process, const json_t *values,
                       struct output *output, struct error *err);

/* Adds `program`, the name of a process that still runs. */
void profile_put_program(json_t *result, const struct process *process);

bool profile_is_diff(const json_t *result);
/* The figure of a site, or its change if the site was compared with a baseline. */
int64_t profile_amount(const json_t *site, enum measure measure);
bool profile_is_mmap(const json_t *site);

/* The result of profile_dump: checked, with names in its stacks, and ranked. */
#pragma once

#include "cli/commands/view.h"

/* In the order of pprof's sample types. */
enum measure {
    MEASURE_ALLOCATED_BLOCKS,
    MEASURE_ALLOCATED_BYTES,
    MEASURE_LIVE_BLOCKS,
    MEASURE_LIVE_BYTES,
    MEASURE_COUNT
};

/* Makes the agent's `reply`, which it takes and which may be NULL, into the command's result, and
 * writes the task's file. */
json_t *profile_finish(struct task *task, json_t *reply, struct error *err);

bool profile_is_diff(const json_t *result);
/* What the option `by` chooses. */
enum measure profile_ranking(const json_t *values);
/* The figure of a site, or its change if the site was compared with a baseline. */
int64_t profile_amount(const json_t *site, enum measure measure);
bool profile_is_mmap(const json_t *site);

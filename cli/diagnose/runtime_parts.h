/* What a verdict says of the `anonymous_parts` of native_stats. */
#pragma once

#include <sys/types.h>

#include "protocol/json.h"

/* After the `heaps` of a snapshot were added to `stats`: drops a part that is now a listed heap,
 * and keeps the others within `resident.anonymous_bytes`. */
void runtime_parts_settle(json_t *stats);
/* Gives the finding the part's `name`, and advice that names its runtime's tool. */
void runtime_parts_advise(json_t *finding, const char *name, pid_t pid);
/* Adds a finding for each part of at least `notable_bytes`, and returns their sum. */
uint64_t runtime_parts_put_findings(json_t *findings, const json_t *stats, uint64_t notable_bytes,
                                    pid_t pid);

struct part_growth {
    const char *name; /* NULL if none has grown */
    const char *summary;
    uint64_t bytes;
};

/* The part that has grown most between two results. */
struct part_growth runtime_parts_find_growth(const json_t *first, const json_t *second);

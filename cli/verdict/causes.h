/* Says what has grown between two looks at a process, and why. */
#pragma once

#include "cli/verdict/look.h"

struct growth_span {
    const struct look *first;
    const struct look *second; /* its owners gain their changes */
    const json_t *profile;     /* with names; NULL if there is none */
    const json_t *samples;
    uint64_t duration_ms;
    pid_t pid;
};

/* Appends to `findings` those of the kind `growth`, the largest first, or else one of the kind
 * `churn` or `steady`. A growth has `cause`, `bytes`, `bytes_per_hour`, `summary` and `advice`, and
 * as far as known `path`, `type` and `frames`. */
bool causes_find(const struct growth_span *span, json_t *findings, struct error *err);
/* The change of a figure of the two looks' `stats`; 0 unless both have it. `group` may be NULL. */
int64_t causes_change(const struct growth_span *span, const char *group, const char *key);

/* The findings of a whole service, from those of its processes. */
#pragma once

#include "cli/service/roster.h"

/* Of the shared memory, while the processes were watched; else zero. */
struct shared_growth {
    uint64_t bytes;
    uint64_t span_ms;
};

/* Adds `findings` to `result`. The roster must be measured, with `copied_bytes`. */
bool service_findings_put(const struct roster *roster, struct shared_growth growth, json_t *result,
                          struct error *err);

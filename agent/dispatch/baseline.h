/* A result that is kept in the agent, for --baseline and --diff. */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

/* Starts zeroed. */
struct baseline {
    struct buffer text; /* far smaller than the tree */
    uint64_t taken_ns;
};

/* With the option `diff`, fails unless there is a baseline. */
bool baseline_check(const struct baseline *baseline, const json_t *params, const char *command,
                    struct error *err);
/* With `diff`, lets `compare` change `result`. With `baseline`, keeps `result` as it came. */
bool baseline_apply(struct baseline *baseline, const json_t *params, json_t *result,
                    bool (*compare)(json_t *result, const json_t *before, struct error *err),
                    struct error *err);

/* The commands that give one result for a whole service. */
#pragma once

#include "cli/service/roster.h"

struct summary {
    /* Asks the processes of a filled roster, one at a time. Fails only if hpcmd itself does. */
    bool (*run)(struct roster *roster, json_t *result, struct error *err);
    void (*render)(const json_t *result, const json_t *values, struct buffer *out);
};

extern const struct summary summary_diagnose;
extern const struct summary summary_trim;

/* The commands that a source can answer. */
#pragma once

#include "cli/sources/source.h"
#include "common/sink.h"
#include "protocol/json.h"

/* As `commands` in an agent's greeting. */
json_t *answers_list(const struct source_target *target);
/* Once in a process. `params` may be NULL. Returns the result, or NULL. */
json_t *answers_give(struct source_target *target, const char *method, const json_t *params,
                     struct sink file, struct error *err);

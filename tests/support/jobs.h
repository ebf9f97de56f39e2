/* For the tests of the agent's jobs. */
#pragma once

#include "tests/support/results.h"

/* The host "leaker" with these agent options. */
#define LEAKER(options) PRELOAD "HPCMD_OPTIONS=" options " " HOSTS "leaker"

int64_t jobs_counter(pid_t pid, const char *key);
/* The last event of that name in a result of `timeline`, which must have one. */
const json_t *jobs_event(const json_t *timeline, const char *name);
const json_t *jobs_column(const json_t *timeline, const char *key);

/* The options with which leaks, analyze and run --leak-check fail a job. */
#pragma once

#include "cli/graph/graph.h"
#include "cli/leak_check/suppressions.h"

/* Whether the leaks of one process are more than --tolerate allows. */
bool gate_is_exceeded(const json_t *values, const json_t *result);
/* Whether an option asks for failure on leaks. */
bool gate_is_wanted(const json_t *values);
/* The status that leaks and analyze end with, if they have done their work. */
int gate_status(const json_t *values, const json_t *result);

/* Makes the suppressed leaks of a whole graph, and all that they hold, count as live. It adds what
 * suppressions_put() does. `pid` is as for symbols_new(). */
bool gate_suppress(struct graph *graph, struct suppressions *suppressions, pid_t pid,
                   json_t *result, struct error *err);

/* What hpcmd run --leak-check says of a job that has ended. */
#pragma once

#include "cli/leak_check/ledger.h"
#include "cli/leak_check/suppressions.h"

/* The result, as --json prints it. `values` are the options. NULL when out of memory. */
json_t *verdict_make(const struct ledger *ledger, struct suppressions *suppressions,
                     const json_t *values);
void verdict_render(const json_t *result, struct buffer *out);

/* Refuses options under which "leaked" and "could not check" would have one status. */
bool verdict_check_options(const json_t *values, struct error *err);
/* For a program that has exited with 0. `result` may be NULL. */
int verdict_status(const json_t *result, const json_t *values);

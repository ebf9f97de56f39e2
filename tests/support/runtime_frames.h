/* What the tests of Python's and Java's frames share. Their hosts are in tests/hosts/runtimes. */
#pragma once

#include "tests/support/results.h"

#define RUNTIME_HOSTS SOURCE_DIR "/tests/hosts/runtimes/"

/* The frames of a site or thread that have a language and whose function starts with `prefix`, as
 * "function file:line;", innermost first. */
char *runtime_trace(const json_t *holder, const char *prefix);
/* All its frames' functions, or modules where they have none, as "inner;outer;". */
char *runtime_names(const json_t *holder);
/* Has the host do a step. Returns its list of [number, trace], which is never empty. */
json_t *runtime_step(struct host *host, const char *step);
int64_t runtime_number(const json_t *truths, size_t index);
const char *runtime_truth(const json_t *truths, size_t index);
/* Asks for all sites of the running profile. */
json_t *runtime_dump(pid_t pid);
/* Each of the `truths` must be the trace of the whole stack of the site with blocks of its size. */
void runtime_assert_sites(const json_t *dump, const json_t *truths, const char *prefix);

/* What the tests of the profiler's hooks share. They tell sites apart by their blocks' sizes. */
#pragma once

#include "tests/hosts/machine.h"
#include "tests/support/results.h"

#define LIBRARIES MACHINE_LIBRARIES

/* Compiles tests/hosts/SOURCE into the test's folder. */
void profiling_build(const char *source, const char *output, const char *flags);
/* Has the host do a step, which must go well. */
void profiling_step(struct host *host, const char *step);
/* The site of this kind whose allocations have this mean size. There must be exactly one. */
const json_t *profiling_site(const json_t *dump, const char *kind, int64_t size);
/* The site's functions by addr2line, innermost first, as "inner outer main ". The system's
 * libraries are left out. */
char *profiling_stack(const json_t *dump, const json_t *site);

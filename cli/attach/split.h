/* Before 2.34, glibc keeps dlopen() in libdl and threads in libpthread, and a process may have
 * loaded neither.
 */
#pragma once

#include "cli/attach/target.h"

/* Fills in `parts`, or refuses a process that they would harm. */
bool split_prepare(struct target *target, const struct mapping *libc, struct error *err);

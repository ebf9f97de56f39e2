/* The C library of a process, and what an attach must do differently for each. */
#pragma once

#include "cli/attach/stub.h"
#include "cli/attach/target.h"

/* The mapping of its code, or NULL. */
const struct mapping *libc_find(const struct target *target);
enum libc_family libc_family_of(const struct target *target);
/* Waits until there is one, and fills in `memory` and `family`. */
bool libc_open(struct target *target, struct error *err);
/* Fills in the rest. `needed_version` is the newest glibc version that the agent refers to, such as
 * "GLIBC_2.17". */
bool libc_read(struct target *target, const char *needed_version, struct error *err);
/* All of the plan that depends on the process. */
struct stub_plan libc_make_plan(const struct target *target);
/* The signal by which setuid() reaches the other threads. */
int libc_setxid_signal(const struct target *target);
/* Whether a thread that waits in futex() with these arguments holds no lock of libc's. */
bool libc_is_safe_futex(const struct target *target, const uint64_t arguments[6]);

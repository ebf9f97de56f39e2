/* Checks the process for leaks, on the thread that is ending it. */
#pragma once

#include "common/range.h"

/* `exit_code` is that of the C library's exit(). `adopt` makes the agent's state that of this
 * process, which may be a forked child. */
void check_prepare(struct range exit_code, void (*adopt)(void));
void check_after_fork(void);

/* Around the handlers of exit(). The first checks only if the host has other threads. Those that
 * take a status return the one to end with. */
int check_before_handlers(int status);
void check_after_handlers(void);
/* For _exit(). It may make that call itself, and leaves all signals blocked. */
int check_without_handlers(int status);

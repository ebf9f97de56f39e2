/* For tests of many processes, some of them stuck. */
#pragma once

#include "tests/support/harness.h"

/* First in main(): runs the program again in a pid namespace, where 0 selects only its hosts. */
void fleet_isolate(char **arguments);
/* First in a test: waits until the hosts of the one before have gone. */
void fleet_begin(void);
void fleet_stop(pid_t pid);
/* Holds the agent's thread as a debugger would, so that the process runs but does not answer.
 * Returns the thread, for fleet_let_go(). */
pid_t fleet_hold(pid_t pid);
void fleet_let_go(pid_t tid);
/* Serves "./old.sock", where a real agent seems to lack `sample`, as version 0.1.0 does. */
struct host fleet_start_old(const char *program);

/* When the agent's threads run: from loading on, across forks, until they are stopped.
 * For threads of the host, with cancellation disabled.
 */
#pragma once

#include "agent/hpcmd.h"
#include "common/error.h"

/* Before anything else. It also notices that this is a forked child. */
void lifecycle_prepare(void);
bool lifecycle_start(const char *options, struct error *err);
bool lifecycle_stop(struct error *err);
bool lifecycle_register(const char *name, const char *summary, hpcmd_command_fn *run, void *context,
                        struct error *err);

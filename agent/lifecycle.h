/* When the agent's threads run: from loading on, across forks, until they are stopped.
 * For threads of the host, with cancellation disabled.
 */
#pragma once

#include "agent/hpcmd.h"
#include "common/error.h"
#include "protocol/attach.h"

/* Before anything else. It also notices that this is a forked child. */
void lifecycle_prepare(void);
bool lifecycle_start(const char *options, struct error *err);
bool lifecycle_stop(struct error *err);
bool lifecycle_register(const char *name, const char *summary, hpcmd_command_fn *run, void *context,
                        struct error *err);

struct pause {
    bool in_other_process; /* a child of vfork() or clone(), where our state is not ours */
    bool locked;
    bool was_listening;
    int cancel_state;
};

/* Around a call that our threads must not be present for. Anyone may call these; they keep errno.
 */
void lifecycle_pause(struct pause *pause);
void lifecycle_resume(const struct pause *pause);

/* What the CLI's attach calls; it is an attach_entry. */
HPCMD_API int hpcmd_attach(struct attach_request *request);

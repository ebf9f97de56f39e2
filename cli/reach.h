/* Chooses the way to a process for one command: its agent, an attach, or from outside. */
#pragma once

#include "cli/client/session.h"
#include "cli/script.h"

/* Connects the session. `absent` tells whether it failed only because no agent listens. */
bool reach_process(struct session *session, const struct invocation *step, bool *absent,
                   struct error *err);
/* For a command that connects by itself. Whatever else is wrong with the process, that command
 * shows. */
bool reach_prepare(struct session *session, const struct invocation *step, struct error *err);

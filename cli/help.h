/* Help, made from the command table. */
#pragma once

#include "cli/client/session.h"
#include "protocol/commands.h"

/* Prints the overview, or with `topic` one command. With a `session`, it is about that process's
 * agent, and has the application's own commands. */
bool help_print(const char *topic, const struct session *session, bool as_json, struct error *err);
/* Always fails, suggesting the nearest name. `session` may be NULL. */
bool help_unknown_command(const char *name, const struct session *session, struct error *err);

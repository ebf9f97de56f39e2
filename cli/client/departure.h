/* An agent answers "detach" a moment before it is gone. */
#pragma once

#include "cli/client/endpoint.h"

/* Whether there is still a sign of the agent that `endpoint` led to. It may be closed. */
bool departure_is_pending(const struct endpoint *endpoint);

/* Each platform provides these functions, so that many processes can be asked at once. */
#pragma once

#include "cli/client/endpoint.h"
#include "common/os/limit.h"

/* How many connections may be open at a time; at least one. */
size_t fleet_capacity(void);
/* Waits until one of the endpoints can be read, and sets `ready` for each. It may return early. */
void fleet_wait(const struct endpoint *const *endpoints, bool *ready, size_t count,
                uint64_t deadline_ns);

/* These append any bytes, or nothing if it cannot be known. */
/* The process's short name. Never its arguments, which may hold secrets. */
void fleet_append_name(const struct process *process, struct buffer *out);
/* The control group, which tells the service or container. */
void fleet_append_group(const struct process *process, struct buffer *out);
/* That group's limit, as we see it from outside. False if only the agent can see it. */
bool fleet_read_limit(const struct process *process, struct memory_limit *limit);

/* A child of the CLI that reads a source and answers on the wire as an agent would. So every
 * command works alike for both, and damaged input can crash no more than that child.
 */
#pragma once

#include "cli/client/endpoint.h"

struct source_target;

/* Connects `endpoint` to a new worker, and returns its pid, or 0. */
pid_t worker_start(struct source_target *target, struct endpoint *endpoint, struct error *err);
void worker_stop(pid_t worker);
void worker_free_target(struct source_target *target);

/* A profile that one command starts and stops. Where the agent offers that, it is leased, so that
 * it ends even if hpcmd is killed.
 */
#pragma once

#include "cli/task/task.h"

struct recording {
    struct task *task;
    uint64_t started_ns;
    uint64_t renewed_ns;
    bool is_leased;
};

/* `params` are those of profile_start. */
bool recording_start(struct recording *recording, struct task *task, const json_t *params,
                     struct error *err);
/* Call it at least every few seconds. It leaves the session as connected as it was. */
void recording_renew(struct recording *recording);
/* The agent's profile_dump. After a failure the profile is over, or is not ours any more. */
json_t *recording_dump(struct recording *recording, uint64_t deadline_ns, struct error *err);
/* A failure becomes a note in `result`, and fails the task. */
void recording_stop(struct recording *recording, uint64_t deadline_ns, json_t *result);
/* Connects if need be, and sends a request without parameters. */
json_t *recording_call(struct task *task, const char *method, uint64_t deadline_ns,
                       struct error *err);

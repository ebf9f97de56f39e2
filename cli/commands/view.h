/* What a command does in the CLI. A file here defines "const struct view view_NAME" for the entry
 * NAME of the command table, and the build finds it.
 */
#pragma once

#include "cli/render/table.h"
#include "cli/task/task.h"
#include "protocol/commands.h"

/* One command on all selected processes together. */
struct joint_task {
    session_list *sessions; /* not connected; there may be none if there is a FILE */
    const json_t *values;
    const json_t *common;
    const char *file; /* NULL if none */
    bool missed_some; /* set it if a process did not answer, to exit with 3 */
    bool is_service;
    /* NULL unless the target can gain processes. It appends them, which moves the sessions. */
    bool (*renew)(struct joint_task *task, struct error *err);
    void *context; /* of `renew` */
};

struct view {
    /* Optional: by default, task_call() with the command and its params. Returns the result. */
    json_t *(*run)(struct task *task, struct error *err);
    /* In place of all the other members. It prints its own results. */
    bool (*run_jointly)(struct joint_task *task, struct error *err);
    /* Appends the result as text. Any member may be absent or of another type. */
    void (*render)(const json_t *result, const json_t *values, struct buffer *out);
    /* Optional: refuses a FILE by its name, before any process is touched. */
    bool (*check_file)(const char *name, struct error *err);
    /* The agent's command that this one needs, if not the one of the same name. */
    const char *needs;
    bool writes_binary;
    /* Without an agent, the result is {}. */
    bool never_attaches;
};

/* A command without a view of its own, such as an application's, gets one that suits any result. */
const struct view *view_find(const char *command);

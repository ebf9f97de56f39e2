/* A target that may stand for a whole service: with --tree or --attach, or as unit:NAME or
 * cgroup:PATH. Any other target is left to cli/client/session.h.
 */
#pragma once

#include "cli/client/session.h"

struct service {
    enum {
        SERVICE_FIXED,     /* a pid, a socket's path or a core file */
        SERVICE_LISTENING, /* 0, or a name without --attach */
        SERVICE_NAME,
        SERVICE_UNIT,
        SERVICE_CGROUP
    } kind;
    char *name; /* without its prefix; NULL for 0 */
    const char *target;
    struct buffer home; /* see members_of_unit() */
    bool with_tree;
    bool is_whole;    /* its processes may be attached to, and their results are summed up */
    size_t snapshots; /* of its processes, at the last look */
};

/* `common` has the options, and `keep_open` is that of sessions_select_open(). Fails if it selects
 * nothing. Call service_free() whatever the result. */
bool service_select(struct service *service, const char *target, const json_t *common,
                    size_t keep_open, session_list *sessions, struct error *err);
/* Appends the processes that have joined since, which moves the sessions. Fails only without
 * memory, or if the processes cannot be listed. */
bool service_add_new(struct service *service, session_list *sessions, struct error *err);
/* Appends "hpcmd TARGET COMMAND --tree", or whatever runs `command` on the same processes. */
void service_append_command(const struct service *service, const char *command, struct buffer *out);
void service_free(struct service *service);

/* Asks many agents for their figures at once, so that one that is stuck delays no other. */
#pragma once

#include "cli/client/session.h"

struct member {
    struct session *session;
    bool skips_limit; /* set it if the cgroup's figures are known from elsewhere */
    /* The outcome of the last round: what `sample` answers, from an agent of any version. */
    json_t *figures; /* NULL if it failed */
    struct error err;

    /* Private. */
    enum {
        MEMBER_QUEUED,
        MEMBER_GREETED,
        MEMBER_ASKED,
        MEMBER_DONE
    } stage;
    int hang_ups;
    uint64_t sent_ns;
    uint64_t retry_ns;
    uint64_t rest_until_ns;
};

typedef ARRAY(struct member) member_list;

struct round_plan {
    uint64_t timeout_ms; /* for the whole round */
    bool with_resident;  /* ask what of the free heap is resident, too */
                         /* Optional: asked with 0 now and then, it ends the round early. */
    bool (*is_abandoned)(uint64_t wait_until_ns);
};

/* One for each session. */
bool members_create(member_list *members, session_list *sessions, struct error *err);
void members_free(member_list *members);
/* Gives every member its figures or its error. False only when out of memory. */
bool round_run(member_list *members, struct round_plan plan, struct error *err);
/* Adds `pid`, and `program` if it can be known. */
void member_put_identity(const struct member *member, json_t *object);

/* A wait that Ctrl-C ends, in place of ending the program. */
#pragma once

#include "cli/client/session.h"

/* From here to wait_release(), a request to end the program only ends wait_for(). False if an
 * earlier wait was ended so: whoever asked for that wants no further one. */
bool wait_hold(struct error *err);
void wait_release(void);
bool wait_was_interrupted(void);

struct wait {
    uint64_t duration_ms;
    void (*step)(void *context); /* ten times a second */
    void *context;
    bool was_interrupted;
};

/* Shows its progress, and leaves the session disconnected. Fails if the process ends. */
bool wait_for(struct session *session, struct wait *wait, struct error *err);

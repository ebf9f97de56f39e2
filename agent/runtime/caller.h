/* What a thread of the host keeps across a call of the API. */
#pragma once

struct caller {
    int saved_errno;
    int system_state;
};

/* Also holds off the thread's cancellation, which would leave our locks held. */
struct caller caller_enter(void);
void caller_leave(struct caller caller);

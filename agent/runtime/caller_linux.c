#include "agent/runtime/caller.h"

#include <errno.h>
#include <pthread.h>

struct caller caller_enter(void)
{
    struct caller caller = {.saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.system_state);
    return caller;
}

void caller_leave(struct caller caller)
{
    pthread_setcancelstate(caller.system_state, NULL);
    errno = caller.saved_errno;
}

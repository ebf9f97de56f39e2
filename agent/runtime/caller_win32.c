#include "agent/runtime/caller.h"

#include <errno.h>
#include <windows.h>

struct caller caller_enter(void)
{
    int last_error = (int)GetLastError();
    return (struct caller){errno, last_error};
}

void caller_leave(struct caller caller)
{
    errno = caller.saved_errno;
    SetLastError((DWORD)caller.system_state);
}

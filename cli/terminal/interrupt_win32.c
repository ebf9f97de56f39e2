#include "cli/terminal/interrupt.h"

#include <windows.h>

static HANDLE came;

/* Windows ends the program after the other events whatever the handler says. */
static BOOL WINAPI on_event(DWORD event)
{
    return (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) && SetEvent(came);
}

void interrupt_hold(void)
{
    came = came != NULL ? came : CreateEventW(NULL, FALSE, FALSE, NULL);
    SetConsoleCtrlHandler(on_event, TRUE);
}

bool interrupt_take(uint64_t within_ms)
{
    return WaitForSingleObject(came, (DWORD)within_ms) == WAIT_OBJECT_0;
}

void interrupt_release(void)
{
    SetConsoleCtrlHandler(on_event, FALSE);
}

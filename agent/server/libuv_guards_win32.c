/* On Windows, libuv's first loop would change the process's error mode, take Ctrl-C, open the
 * console, start Winsock and load user32.dll. The linker sends those calls here instead; see
 * mk/targets/windows.rules.mk.
 */
#include <uv.h>

#include "agent/server/libuv_guards.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
/* NOLINTBEGIN(readability-identifier-naming) */
extern FARPROC pRtlNtStatusToDosError;
extern FARPROC pNtQueryInformationFile;
/* libuv defines this one only before 1.50. */
FARPROC pGetQueuedCompletionStatusEx __attribute__((common));
/* NOLINTEND(readability-identifier-naming) */

/* This resolves only the functions that pipes and timers call. */
void __wrap_uv__winapi_init(void)
{
    HMODULE ntdll = GetModuleHandleW(L"ntdll.dll");
    pRtlNtStatusToDosError = GetProcAddress(ntdll, "RtlNtStatusToDosError");
    pNtQueryInformationFile = GetProcAddress(ntdll, "NtQueryInformationFile");
    pGetQueuedCompletionStatusEx = (FARPROC)(void (*)(void))GetQueuedCompletionStatusEx;
}

void __wrap_uv__winsock_init(void)
{
}

void __wrap_uv__fs_init(void)
{
}

void __wrap_uv__signals_init(void)
{
}

void __wrap_uv__console_init(void)
{
}

void __wrap_uv__init_detect_system_wakeup(void)
{
}

_Noreturn void __wrap_uv_fatal_error(int cause, const char *call)
{
    (void)cause;
    (void)call;
    libuv_abort();
}

static UINT WINAPI keep_error_mode(UINT mode)
{
    return mode;
}

UINT(WINAPI *const libuv_SetErrorMode)(UINT) = keep_error_mode;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

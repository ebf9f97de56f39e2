/* Says how it was started, and exits with the status in STATUS. */
/* build: -municode -l:witness_dll.dll */
#include <windows.h>

#include "tests/hosts/host.h"

__declspec(dllimport) extern DWORD witness_thread;

static void say_wide(const char *label, const wchar_t *wide)
{
    char text[1024] = "";
    WideCharToMultiByte(CP_UTF8, 0, wide != NULL ? wide : L"", -1, text, sizeof text, NULL, NULL);
    host_say("%s[%s]", label, text);
}

int wmain(int count, wchar_t **arguments)
{
    char pipe[64];
    snprintf(pipe, sizeof pipe, "\\\\.\\pipe\\hpcmd.%lu", GetCurrentProcessId());
    host_say("agent[%s]", WaitNamedPipeA(pipe, 1) ? "listens" : "absent");
    host_say("libraries[%s]", witness_thread == GetCurrentThreadId() ? "main" : "another thread");
    say_wide("options", _wgetenv(L"HPCMD_OPTIONS"));
    for (int i = 1; i < count; i++) {
        say_wide("", arguments[i]);
    }
    return getenv("STATUS") != NULL ? atoi(getenv("STATUS")) : 0;
}

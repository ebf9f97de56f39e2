/* Remembers which thread initialised it. */
#include <windows.h>

__declspec(dllexport) DWORD witness_thread;

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved)
{
    (void)module;
    (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        witness_thread = GetCurrentThreadId();
    }
    return TRUE;
}

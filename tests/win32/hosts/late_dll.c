/* Is loaded while the profiler runs, and allocates before anyone could patch it afterwards. */
#include <windows.h>

static void *volatile block;

/* NOLINTNEXTLINE(readability-identifier-naming) */
BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved)
{
    (void)module;
    (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        block = HeapAlloc(GetProcessHeap(), 0, 50021);
    }
    return TRUE;
}

/* A library that is initialised before the C runtime, and takes the free addresses below 4 GiB.
 * Windows puts heaps far above them. Wine would put them where every count looks like a pointer.
 */
#include <windows.h>

__declspec(dllexport) int high_anchor;

BOOL WINAPI high_start(HINSTANCE module, DWORD reason, void *reserved)
{
    (void)module;
    (void)reserved;
    const ULONG_PTR grain = 65536;
    const ULONG_PTR limit = 1ULL << 32;
    MEMORY_BASIC_INFORMATION region;
    for (ULONG_PTR at = grain; reason == DLL_PROCESS_ATTACH && at < limit &&
                               VirtualQuery((void *)at, &region, sizeof region) > 0;
         at = (at + region.RegionSize + grain - 1) & ~(grain - 1)) {
        if (region.State == MEM_FREE) {
            VirtualAlloc((void *)at, min(region.RegionSize, limit - at), MEM_RESERVE,
                         PAGE_NOACCESS);
        }
    }
    return TRUE;
}

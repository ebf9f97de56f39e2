#include "tests/win32/posix/posix.h"

#include <pthread.h>
#include <string.h>

#include <windows.h>

int posix_name_thread(pthread_t thread, const char *name)
{
    HRESULT(WINAPI * describe)
    (HANDLE, const wchar_t *) =
        (void *)GetProcAddress(GetModuleHandleA("kernel32.dll"), "SetThreadDescription");
    wchar_t wide[MAX_PATH] = L"";
    MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, MAX_PATH);
    return FAILED(describe(pthread_gethandle(thread), wide));
}

__declspec(dllimport) extern int high_anchor;
int *posix_needs_high;

/* As on Linux, the main thread has the program's name. */
__attribute__((constructor)) static void name_main_thread(void)
{
    posix_needs_high = &high_anchor;
    char path[MAX_PATH] = "\\";
    GetModuleFileNameA(NULL, path, sizeof path);
    char *name = strrchr(path, '\\') + 1;
    name[strcspn(name, ".")] = '\0';
    posix_name_thread(pthread_self(), name);
}

/* Wine's C runtime loses its first array of arguments. Holding what is in the system's heap at the
 * start leaves as leaks only those of the host and of the agent. */
void *posix_inherited[1024];

__attribute__((constructor)) static void hold_inherited(void)
{
    size_t count = 0;
    HeapLock(GetProcessHeap());
    for (PROCESS_HEAP_ENTRY entry = {0}; count < 1024 && HeapWalk(GetProcessHeap(), &entry);) {
        if ((entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) != 0) {
            posix_inherited[count++] = entry.lpData;
        }
    }
    HeapUnlock(GetProcessHeap());
}

/* The agent counts a block so. */
static size_t whole_words(size_t size)
{
    return (max(size, 1) + 7) & ~(size_t)7;
}

/* As glibc's, it counts a word more for each block than is usable, which the hosts subtract. */
struct mallinfo2 mallinfo2(void)
{
    struct mallinfo2 figures = {0};
    HANDLE heaps[64];
    DWORD count = GetProcessHeaps(64, heaps);
    for (DWORD i = 0; i < count && count <= 64; i++) {
        HeapLock(heaps[i]);
        for (PROCESS_HEAP_ENTRY entry = {0}; HeapWalk(heaps[i], &entry);) {
            size_t chunk = whole_words(entry.cbData) + sizeof(size_t);
            figures.uordblks += (entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) != 0 ? chunk : 0;
            figures.fordblks += entry.wFlags == 0 ? entry.cbData : 0;
        }
        HeapUnlock(heaps[i]);
    }
    return figures;
}

void explicit_bzero(void *data, size_t size)
{
    SecureZeroMemory(data, size);
}

int pause(void)
{
    Sleep(INFINITE);
    return -1;
}

int rand_r(unsigned *seed)
{
    *seed = *seed * 1103515245 + 12345;
    return (int)(*seed >> 8);
}

int posix_missing(void)
{
    ExitProcess(93);
}

size_t malloc_usable_size(void *block)
{
    return whole_words(_msize(block));
}

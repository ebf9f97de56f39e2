/* Linked into every host. */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <sys/mman.h>
#include <windows.h>

#include "tests/win32/posix/posix.h"

/* It allocates nothing, as a host's heap holds only what the test put there. */
__attribute__((constructor)) static void introduce(void)
{
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
    wchar_t path[MAX_PATH];
    if (GetEnvironmentVariableW(L"HOST_PID_FILE", path, MAX_PATH) > 0) {
        char line[16];
        HANDLE file = CreateFileW(path, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
        WriteFile(file, line, snprintf(line, sizeof line, "%lu\n", GetCurrentProcessId()),
                  &(DWORD){0}, NULL);
        CloseHandle(file);
        SetEnvironmentVariableW(L"HOST_PID_FILE", NULL);
    }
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

void *mmap(void *address, size_t size, int protection, int flags, int fd, long offset)
{
    static const DWORD protections[] = {PAGE_NOACCESS, PAGE_READONLY, PAGE_READWRITE,
                                        PAGE_READWRITE};
    (void)flags;
    (void)fd;
    (void)offset;
    return VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, protections[protection & 3]);
}

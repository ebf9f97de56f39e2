/* Linked into every host. */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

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

#include "cli/files/path_win32.h"

#include "common/memory.h"
#include "common/os/text_win32.h"

bool path_is_device(const wchar_t *resolved)
{
    return wcsncmp(resolved, L"\\\\.\\", 4) == 0;
}

wchar_t *path_resolve(const char *path)
{
    wchar_t full[PATH_MAX];
    wchar_t *given = text_to_wide(path);
    DWORD length = given != NULL ? GetFullPathNameW(given, PATH_MAX, full, NULL) : 0;
    memory_free(given);
    if (length == 0 || length >= PATH_MAX) {
        SetLastError(ERROR_INVALID_NAME);
        return NULL;
    }
    bool is_final = path_is_device(full) || wcsncmp(full, L"\\\\?\\", 4) == 0;
    bool is_share = !is_final && full[0] == L'\\';
    const wchar_t *prefix = is_share ? L"\\\\?\\UNC" : L"\\\\?\\";
    size_t room = length + wcslen(prefix) + 1;
    wchar_t *resolved = memory_alloc(room * sizeof *resolved);
    if (resolved == NULL) {
        SetLastError(ERROR_OUTOFMEMORY);
        return NULL;
    }
    wcscpy_s(resolved, room, is_final ? L"" : prefix);
    wcscat_s(resolved, room, is_share ? full + 1 : full);
    return resolved;
}

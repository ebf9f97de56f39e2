#include "cli/attach/library_win32.h"

#include <string.h>

#include "common/array.h"
#include "common/os/text_win32.h"

bool library_find_dll(char path[PATH_MAX], struct error *err)
{
    static const wchar_t name[] = L"hpcmd.dll";
    wchar_t wide[PATH_MAX / 3];
    DWORD room = COUNT_OF(wide) - COUNT_OF(name);
    DWORD length = GetModuleFileNameW(NULL, wide, room);
    wchar_t *slash = length > 0 && length < room ? wcsrchr(wide, L'\\') : NULL;
    if (slash == NULL) {
        return error_windows(err, ERROR_FAILED, "cannot find hpcmd's own location");
    }
    memcpy(slash + 1, name, sizeof name);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, PATH_MAX, NULL, NULL);
    if (GetFileAttributesW(wide) == INVALID_FILE_ATTRIBUTES) {
        error_set(err, ERROR_FAILED, "the agent, %s, is missing", path);
        return error_hint(err, "keep hpcmd.dll in the same folder as hpcmd.exe");
    }
    return true;
}

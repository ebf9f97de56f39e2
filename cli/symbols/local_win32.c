#include "cli/symbols/local_win32.h"

#include <windows.h>

/* `pattern` ends in a name or in "*". A junction cannot lead to another machine. */
static bool has_link(const wchar_t *pattern, bool only_for_symbols)
{
    WIN32_FIND_DATAW entry;
    HANDLE search =
        FindFirstFileExW(pattern, FindExInfoBasic, &entry, FindExSearchNameMatch, NULL, 0);
    if (search == INVALID_HANDLE_VALUE) {
        return true;
    }
    bool found = false;
    do {
        const wchar_t *ending = wcsrchr(entry.cFileName, L'.');
        bool is_module =
            ending != NULL && (_wcsicmp(ending, L".dll") == 0 || _wcsicmp(ending, L".exe") == 0);
        found = (entry.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
                entry.dwReserved0 == IO_REPARSE_TAG_SYMLINK && !(only_for_symbols && is_module);
    } while (!found && FindNextFileW(search, &entry));
    FindClose(search);
    return found;
}

bool local_is_safe(const wchar_t *path)
{
    wchar_t part[PATH_MAX];
    size_t length = wcslen(path);
    /* In a search path, ';' begins another place and '*' names a server. */
    if (length < 4 || length >= PATH_MAX || wcsncmp(path + 1, L":\\", 2) != 0 ||
        wcspbrk(path + 2, L":;*?<>\"/") != NULL || wcsstr(path, L"\\.\\") != NULL ||
        wcsstr(path, L"\\..\\") != NULL) {
        return false;
    }
    UINT drive = GetDriveTypeW((wchar_t[]){path[0], L':', L'\\', L'\0'});
    if (drive == DRIVE_REMOTE || drive == DRIVE_UNKNOWN || drive == DRIVE_NO_ROOT_DIR) {
        return false;
    }
    for (size_t end = 3; end <= length; end++) {
        if (path[end] == L'\\' || path[end] == L'\0') {
            wcsncpy_s(part, PATH_MAX, path, end);
            if (has_link(part, false)) {
                return false;
            }
        }
    }
    wchar_t *name = wcsrchr(part, L'\\') + 1;
    name[0] = L'*';
    name[1] = L'\0';
    return !has_link(part, true);
}

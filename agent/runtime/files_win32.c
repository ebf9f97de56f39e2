#include "agent/runtime/files.h"

#include "agent/runtime/access_win32.h"
#include "common/memory.h"
#include "common/os/text_win32.h"

bool files_resolve(const char *path, char *out, size_t capacity)
{
    out[0] = '\0';
    if (path[0] == '\0') {
        return true;
    }
    wchar_t *given = text_to_wide(path);
    wchar_t whole[PATH_MAX];
    DWORD length = given != NULL ? GetFullPathNameW(given, PATH_MAX, whole, NULL) : 0;
    memory_free(given);
    return length > 0 && length < PATH_MAX &&
           WideCharToMultiByte(CP_UTF8, 0, whole, -1, out, (int)capacity, NULL, NULL) > 0;
}

static bool write_line(HANDLE file, const struct buffer *line)
{
    DWORD written = 0;
    return WriteFile(file, line->data, (DWORD)line->size, &written, NULL) && written == line->size;
}

bool files_append(const char *path, const struct buffer *line)
{
    struct access access;
    struct error ignored;
    wchar_t *name = text_to_wide(path);
    /* Should the name be a pipe's, its server must not get to act as the host. */
    HANDLE file =
        name != NULL && access_describe(&access, &ignored)
            ? CreateFileW(name, FILE_APPEND_DATA | SYNCHRONIZE,
                          FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                          &access.attributes, OPEN_ALWAYS,
                          FILE_FLAG_OPEN_REPARSE_POINT | SECURITY_SQOS_PRESENT | SECURITY_ANONYMOUS,
                          NULL)
            : INVALID_HANDLE_VALUE;
    memory_free(name);
    if (file == INVALID_HANDLE_VALUE) {
        return false;
    }
    bool written = GetFileType(file) == FILE_TYPE_DISK && write_line(file, line);
    CloseHandle(file);
    return written;
}

void files_complain(const struct buffer *line)
{
    write_line(GetStdHandle(STD_ERROR_HANDLE), line);
}

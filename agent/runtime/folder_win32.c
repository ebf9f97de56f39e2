/* A folder is held open without FILE_SHARE_DELETE, so nobody can rename or replace it, and its path
 * stays true. The private members of struct folder are handles.
 */
#include "agent/runtime/folder.h"

#include <string.h>

#include "agent/runtime/access_win32.h"
#include "common/os/text_win32.h"
#include "common/text.h"
#include "common/units.h"

enum {
    PATH_LETTERS = 2048,
    CLOSED = -1
};

struct path {
    wchar_t text[PATH_LETTERS];
};

static HANDLE handle_of(int number)
{
    return LongToHandle(number); /* NOLINT(performance-no-int-to-ptr) */
}

static void close_once(int *number)
{
    if (*number != CLOSED) {
        CloseHandle(handle_of(*number));
    }
    *number = CLOSED;
}

/* This and inside() return "", which names nothing, if the path does not fit. */
static struct path widen(const char *text)
{
    struct path path;
    if (MultiByteToWideChar(CP_UTF8, 0, text, -1, path.text, PATH_LETTERS) == 0) {
        path.text[0] = L'\0';
    }
    return path;
}

static struct path inside(int folder, const char *name, const char *suffix)
{
    char rest[2 * FOLDER_NAME_BYTES];
    struct path path;
    snprintf(rest, sizeof rest, "\\%s%s", name, suffix);
    DWORD length = GetFinalPathNameByHandleW(handle_of(folder), path.text, PATH_LETTERS, 0);
    if (length == 0 || length >= PATH_LETTERS ||
        MultiByteToWideChar(CP_UTF8, 0, rest + (path.text[length - 1] == L'\\'), -1,
                            path.text + length, PATH_LETTERS - (int)length) == 0) {
        path.text[0] = L'\0';
    }
    return path;
}

static int open_folder(const struct path *path, DWORD rights, DWORD flags)
{
    return HandleToLong(CreateFileW(path->text, FILE_LIST_DIRECTORY | rights,
                                    FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING,
                                    FILE_FLAG_BACKUP_SEMANTICS | flags, NULL));
}

static bool make_private_folder(const struct path *path)
{
    struct access access;
    struct error ignored;
    return access_describe(&access, &ignored) && CreateDirectoryW(path->text, &access.attributes);
}

const char *folder_default(void)
{
    static char path[3 * MAX_PATH];
    wchar_t wide[MAX_PATH + 1];
    if (path[0] == '\0' && GetTempPathW(COUNT_OF(wide), wide) - 1 < MAX_PATH) {
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof path - 1, NULL, NULL);
    }
    return path;
}

static bool is_writable_folder(const struct path *path)
{
    int folder = open_folder(path, FILE_ADD_SUBDIRECTORY, 0);
    bool is_folder =
        folder != CLOSED && (GetFileAttributesW(path->text) & FILE_ATTRIBUTE_DIRECTORY) != 0;
    if (folder != CLOSED) {
        close_once(&folder);
        SetLastError(ERROR_DIRECTORY);
    }
    return is_folder;
}

bool folder_check(const char *path, struct error *err)
{
    struct path whole = widen(path);
    if (is_writable_folder(&whole)) {
        return true;
    }
    size_t length = wcslen(whole.text);
    while (length > 0 && whole.text[length - 1] == L'\\') {
        length--;
    }
    while (length > 0 && whole.text[length - 1] != L'\\') {
        length--;
    }
    whole.text[length] = L'\0';
    if (GetLastError() == ERROR_FILE_NOT_FOUND && is_writable_folder(&whole)) {
        return true;
    }
    error_windows(err, ERROR_USAGE, "the process cannot write into %.300s", path);
    return error_hint(err, "set dump_dir to a folder that its user may write to");
}

bool folder_open(struct folder *folder, const char *path, struct error *err)
{
    struct path whole = widen(path);
    make_private_folder(&whole);
    *folder = (struct folder){.top = open_folder(&whole, 0, 0), .set = CLOSED, .file = CLOSED};
    if (folder->top == CLOSED) {
        return error_windows(err, ERROR_IO, "cannot open %.300s", path);
    }
    ULARGE_INTEGER room;
    whole = inside(folder->top, "", "");
    folder->free_bytes =
        GetDiskFreeSpaceExW(whole.text, &room, NULL, NULL) ? room.QuadPart : FIGURE_UNKNOWN;
    return true;
}

void folder_close(struct folder *folder)
{
    folder_discard(folder);
    close_once(&folder->set);
    close_once(&folder->top);
}

/* What an elevated process makes belongs to the administrators. */
static bool is_ours(HANDLE set)
{
    _Alignas(void *) BYTE descriptor[256];
    BY_HANDLE_FILE_INFORMATION facts;
    struct access access;
    struct error ignored;
    void *owner = NULL;
    return GetFileInformationByHandle(set, &facts) &&
           (facts.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)) ==
               FILE_ATTRIBUTE_DIRECTORY &&
           GetKernelObjectSecurity(set, OWNER_SECURITY_INFORMATION, descriptor, sizeof descriptor,
                                   &(DWORD){0}) &&
           GetSecurityDescriptorOwner(descriptor, &owner, &(BOOL){FALSE}) && owner != NULL &&
           access_describe(&access, &ignored) &&
           (EqualSid(owner, access.own.user) || IsWellKnownSid(owner, WinBuiltinAdministratorsSid));
}

/* The check follows the open, since another user may swap what a name stands for. */
static int open_set(const struct folder *folder, const char *name)
{
    struct path path = inside(folder->top, name, "");
    int set = open_folder(&path, READ_CONTROL | FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT);
    if (set != CLOSED && !is_ours(handle_of(set))) {
        close_once(&set);
        SetLastError(ERROR_ACCESS_DENIED);
    }
    return set;
}

static bool add_set(const struct folder *folder, struct stored_set *stored, set_list *sets)
{
    int set = open_set(folder, stored->name);
    bool has_member = false;
    for (size_t i = 0; set != CLOSED && folder_members[i] != NULL; i++) {
        WIN32_FILE_ATTRIBUTE_DATA file;
        struct path path = inside(set, folder_members[i], "");
        if (GetFileAttributesExW(path.text, GetFileExInfoStandard, &file)) {
            stored->bytes += (uint64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow;
            has_member = true;
        }
    }
    close_once(&set);
    return !has_member || ARRAY_PUSH(sets, *stored);
}

bool folder_list(const struct folder *folder, const char *prefix, set_list *sets, struct error *err)
{
    WIN32_FIND_DATAW entry;
    struct path pattern = inside(folder->top, "*", "");
    HANDLE search = FindFirstFileW(pattern.text, &entry);
    if (search == INVALID_HANDLE_VALUE) {
        return GetLastError() == ERROR_FILE_NOT_FOUND ||
               error_windows(err, ERROR_IO, "cannot list dump_dir");
    }
    bool ok = true;
    do {
        struct stored_set set = {0};
        ok = WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, set.name, sizeof set.name, NULL,
                                 NULL) == 0 ||
             !text_starts_with(set.name, prefix) || add_set(folder, &set, sets);
    } while (ok && FindNextFileW(search, &entry));
    FindClose(search);
    return ok || error_no_memory(err);
}

static void remove_file(int set, const char *name, const char *suffix)
{
    struct path path = inside(set, name, suffix);
    DeleteFileW(path.text);
}

void folder_remove(const struct folder *folder, const char *name)
{
    int set = open_set(folder, name);
    if (set == CLOSED) {
        return;
    }
    for (size_t i = 0; folder_members[i] != NULL; i++) {
        remove_file(set, folder_members[i], "");
    }
    close_once(&set);
    struct path path = inside(folder->top, name, "");
    RemoveDirectoryW(path.text);
}

bool folder_begin_set(struct folder *folder, const char *name, struct error *err)
{
    struct path path = inside(folder->top, name, "");
    folder->set = make_private_folder(&path) ? open_set(folder, name) : CLOSED;
    return folder->set != CLOSED ||
           error_windows(err, ERROR_IO, "cannot make the private folder %s in dump_dir", name);
}

bool folder_create(struct folder *folder, const char *name, struct error *err)
{
    struct access access;
    struct path path = inside(folder->set, name, FOLDER_UNFINISHED);
    if (!access_describe(&access, err)) {
        return false;
    }
    folder->file_name = name;
    folder->file = HandleToLong(CreateFileW(path.text, GENERIC_WRITE, 0, &access.attributes,
                                            CREATE_NEW, FILE_FLAG_SEQUENTIAL_SCAN, NULL));
    return folder->file != CLOSED || error_windows(err, ERROR_IO, "cannot create %s", name);
}

bool folder_write(struct folder *folder, const void *data, size_t size, struct error *err)
{
    DWORD written = 0;
    for (size_t done = 0; done < size; done += written) {
        if (!WriteFile(handle_of(folder->file), (const char *)data + done,
                       (DWORD)min_u64(size - done, GIB), &written, NULL)) {
            return error_windows(err, ERROR_IO, "cannot write %s", folder->file_name);
        }
    }
    return true;
}

void folder_flush(struct folder *folder)
{
    FlushFileBuffers(handle_of(folder->file));
}

bool folder_commit(struct folder *folder, struct error *err)
{
    struct path unfinished = inside(folder->set, folder->file_name, FOLDER_UNFINISHED);
    struct path finished = inside(folder->set, folder->file_name, "");
    close_once(&folder->file);
    if (MoveFileExW(unfinished.text, finished.text, MOVEFILE_REPLACE_EXISTING)) {
        return true;
    }
    error_windows(err, ERROR_IO, "cannot finish %s", folder->file_name);
    DeleteFileW(unfinished.text);
    return false;
}

void folder_discard(struct folder *folder)
{
    if (folder->file != CLOSED) {
        close_once(&folder->file);
        remove_file(folder->set, folder->file_name, FOLDER_UNFINISHED);
    }
}

/* `fd` is a handle. A file is written under a temporary name, and is marked for deletion until it
 * is whole, so that it vanishes however we end. */
#include "cli/files/store.h"

#include <string.h>

#include "cli/files/path_win32.h"
#include "common/array.h"
#include "common/os/system.h"
#include "common/os/text_win32.h"

#include <winioctl.h>

enum {
    /* A console and a pipe take less at a time than a disk. */
    PIECE_BYTES = 1024 * 1024
};

/* One output is open at a time. */
static wchar_t *final_path;
static wchar_t partial_path[PATH_MAX + 64];

static HANDLE handle_of(const struct output *output)
{
    return LongToHandle(output->fd);
}

static bool cannot_write(const struct output *output, struct error *err)
{
    DWORD cause = GetLastError();
    error_windows(err, ERROR_IO, "cannot write %s",
                  strcmp(output->path, "-") == 0 ? "to standard output" : output->path);
    return (cause == ERROR_DISK_FULL || cause == ERROR_HANDLE_DISK_FULL) && store_hint_at_room(err);
}

static bool mark_for_deletion(HANDLE file, bool is_marked)
{
    FILE_DISPOSITION_INFO disposition = {is_marked};
    return SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition);
}

struct rights {
    SECURITY_DESCRIPTOR descriptor;
    union {
        TOKEN_USER user;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } token;
    union {
        ACL list;
        char room[sizeof(ACL) + 2 * (sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE)];
    } access;
};

/* Only our user gets any rights, whatever the folder would pass on. */
static bool describe_private(struct rights *rights)
{
    HANDLE own = NULL;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &own)) {
        return false;
    }
    bool known =
        GetTokenInformation(own, TokenUser, &rights->token, sizeof rights->token, &(DWORD){0});
    CloseHandle(own);
    return known && InitializeAcl(&rights->access.list, sizeof rights->access, ACL_REVISION) &&
           AddAccessAllowedAce(&rights->access.list, ACL_REVISION,
                               FILE_ALL_ACCESS & ~(DWORD)FILE_EXECUTE,
                               rights->token.user.User.Sid) &&
           InitializeSecurityDescriptor(&rights->descriptor, SECURITY_DESCRIPTOR_REVISION) &&
           SetSecurityDescriptorOwner(&rights->descriptor, rights->token.user.User.Sid, FALSE) &&
           SetSecurityDescriptorDacl(&rights->descriptor, TRUE, &rights->access.list, FALSE) &&
           SetSecurityDescriptorControl(&rights->descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
}

static HANDLE create_private(const wchar_t *path)
{
    struct rights rights;
    SECURITY_ATTRIBUTES attributes = {sizeof attributes, &rights.descriptor, FALSE};
    return describe_private(&rights)
               ? CreateFileW(path, GENERIC_WRITE | DELETE | WRITE_DAC, FILE_SHARE_DELETE,
                             &attributes, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL)
               : INVALID_HANDLE_VALUE;
}

static bool create(struct output *output, struct error *err)
{
    DWORD attributes = GetFileAttributesW(final_path);
    if (attributes == INVALID_FILE_ATTRIBUTES && GetLastError() != ERROR_FILE_NOT_FOUND) {
        return cannot_write(output, err);
    }
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
        return error_set(err, ERROR_IO, "cannot write %s: it is a directory", output->path);
    }
    if (attributes != INVALID_FILE_ATTRIBUTES && !output->overwrite) {
        return store_already_exists(output, err);
    }
    snwprintf(partial_path, COUNT_OF(partial_path), L"%.*ls\\.hpcmd-%lu-%x.partial",
              (int)(wcsrchr(final_path, L'\\') - final_path), final_path, GetCurrentProcessId(),
              (unsigned)clock_now_ns());
    output->fd = HandleToLong(create_private(partial_path));
    return (output->fd != -1 && mark_for_deletion(handle_of(output), true)) ||
           cannot_write(output, err);
}

/* A pipe's server cannot act as us. */
static bool open_device(struct output *output, struct error *err)
{
    output->is_stream = true;
    output->fd = HandleToLong(CreateFileW(final_path, GENERIC_WRITE,
                                          FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING,
                                          SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION, NULL));
    if (output->fd == -1) {
        return cannot_write(output, err);
    }
    return GetFileType(handle_of(output)) != FILE_TYPE_DISK ||
           error_set(err, ERROR_IO, "%s is a disk's own name, and not a file's", output->path);
}

bool store_open(struct output *output, struct error *err)
{
    if (strcmp(output->path, "-") == 0) {
        HANDLE copy = INVALID_HANDLE_VALUE;
        bool ok = DuplicateHandle(GetCurrentProcess(), GetStdHandle(STD_OUTPUT_HANDLE),
                                  GetCurrentProcess(), &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
        output->is_stream = true;
        output->fd = HandleToLong(copy);
        return ok || cannot_write(output, err);
    }
    final_path = path_resolve(output->path);
    if (final_path == NULL) {
        return cannot_write(output, err);
    }
    bool ok = path_is_device(final_path) ? open_device(output, err) : create(output, err);
    if (!ok) {
        store_close(output);
    }
    return ok;
}

bool store_write(void *context, const void *data, size_t size, struct error *err)
{
    struct output *output = context;
    output->bytes += size;
    DWORD written = 0;
    for (size_t done = 0; done < size; done += written) {
        if (!WriteFile(handle_of(output), (const char *)data + done,
                       (DWORD)min_u64(size - done, PIECE_BYTES), &written, NULL) ||
            written == 0) {
            return cannot_write(output, err);
        }
    }
    return true;
}

bool store_skip(void *context, uint64_t size, struct error *err)
{
    struct output *output = context;
    /* Where a file cannot have holes, the system writes the zeros. */
    if (size >= PIECE_BYTES) {
        DeviceIoControl(handle_of(output), FSCTL_SET_SPARSE, NULL, 0, NULL, 0, &(DWORD){0}, NULL);
    }
    output->bytes += size;
    return SetFilePointerEx(handle_of(output), (LARGE_INTEGER){.QuadPart = (LONGLONG)size}, NULL,
                            FILE_CURRENT) ||
           cannot_write(output, err);
}

bool output_share(struct output *output, struct error *err)
{
    SID everyone = {SID_REVISION, 1, {SECURITY_WORLD_SID_AUTHORITY}, {SECURITY_WORLD_RID}};
    struct rights rights;
    if (output->is_stream) {
        return true;
    }
    if (describe_private(&rights) &&
        AddAccessAllowedAce(&rights.access.list, ACL_REVISION, FILE_GENERIC_READ, &everyone) &&
        SetKernelObjectSecurity(handle_of(output), DACL_SECURITY_INFORMATION, &rights.descriptor)) {
        return true;
    }
    /* On a file system without access lists, everyone can read the file already. */
    return GetLastError() == ERROR_NOT_SUPPORTED || GetLastError() == ERROR_INVALID_FUNCTION ||
           cannot_write(output, err);
}

bool store_commit(struct output *output, struct error *err)
{
    HANDLE file = handle_of(output);
    /* A network drive reports a full disk only at the flush. */
    if (SetEndOfFile(file) && FlushFileBuffers(file) && mark_for_deletion(file, false) &&
        MoveFileExW(partial_path, final_path, output->overwrite ? MOVEFILE_REPLACE_EXISTING : 0)) {
        return true;
    }
    DWORD cause = GetLastError();
    mark_for_deletion(file, true);
    SetLastError(cause);
    return cause == ERROR_ALREADY_EXISTS || cause == ERROR_FILE_EXISTS
               ? store_already_exists(output, err)
               : cannot_write(output, err);
}

void store_close(struct output *output)
{
    if (output->fd != -1) {
        CloseHandle(handle_of(output));
    }
    output->fd = -1;
    memory_free(final_path);
    final_path = NULL;
}

#include "agent/runtime/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/runtime/sandbox.h"
#include "common/os/system.h"
#include "common/text.h"
#include "common/units.h"

const char *folder_default(void)
{
    return "/var/tmp";
}

static bool may_use_files(struct error *err)
{
    return sandbox_allows(USE_FILES) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "a seccomp filter would kill the process on the calls that write evidence");
}

static void close_once(int *fd)
{
    if (*fd >= 0) {
        close(*fd);
    }
    *fd = -1;
}

static bool is_ours(const struct stat *file)
{
    uid_t ids[3];
    return getresuid(&ids[0], &ids[1], &ids[2]) == 0 && file->st_uid == ids[1];
}

/* Another user's link could lead anywhere that only we may write. It fails with EMLINK. */
static int open_part(int parent, const char *name)
{
    int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file = {0};
    if (fd < 0 || (fstatat(fd, "", &file, AT_EMPTY_PATH) == 0 && !S_ISLNK(file.st_mode))) {
        return fd;
    }
    close(fd);
    if (S_ISLNK(file.st_mode) && (file.st_uid == 0 || is_ours(&file))) {
        return openat(parent, name, O_PATH | O_CLOEXEC);
    }
    errno = S_ISLNK(file.st_mode) ? EMLINK : errno;
    return -1;
}

/* Opens the path part by part, for reading. If the last part is missing, it is made, or else the
 * folder that would get it is opened, as a place only. */
static int open_path(const char *path, bool may_make)
{
    char parts[PATH_MAX];
    snprintf(parts, sizeof parts, "%s", path);
    int fd = open(path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    char *rest = NULL;
    for (const char *name = strtok_r(parts, "/", &rest), *next = NULL; fd >= 0 && name != NULL;
         name = next) {
        next = strtok_r(NULL, "/", &rest);
        int inner = open_part(fd, name);
        if (inner < 0 && errno == ENOENT && next == NULL) {
            if (!may_make) {
                return fd;
            }
            inner = mkdirat(fd, name, 0700) == 0 || errno == EEXIST ? open_part(fd, name) : -1;
        }
        close(fd);
        fd = inner;
    }
    int readable = fd >= 0 ? openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    close_once(&fd);
    return readable;
}

static bool explain(enum error_code code, const char *what, const char *path, struct error *err)
{
    if (errno == EMLINK) {
        error_set(err, code, "%s %.300s: the path has a link of another user in it", what, path);
        return error_hint(err, "set dump_dir to the folder itself");
    }
    error_errno(err, code, "%s %.300s", what, path);
    return error_hint(err, "set dump_dir to a folder that its user may write to");
}

bool folder_check(const char *path, struct error *err)
{
    if (!may_use_files(err)) {
        return false;
    }
    int fd = open_path(path, false);
    /* Not faccessat(), which is another call in each C library. */
    bool ok = (fd >= 0 && syscall(SYS_faccessat, fd, ".", W_OK | X_OK) == 0) ||
              explain(ERROR_USAGE, "the process cannot write into", path, err);
    close_once(&fd);
    return ok;
}

bool folder_open(struct folder *folder, const char *path, struct error *err)
{
    *folder = (struct folder){.top = -1, .set = -1, .file = -1};
    if (!may_use_files(err)) {
        return false;
    }
    folder->top = open_path(path, true);
    struct statfs system;
    if (folder->top < 0 || fstatfs(folder->top, &system) != 0) {
        return explain(ERROR_IO, "cannot open", path, err);
    }
    folder->is_memory = system.f_type == TMPFS_MAGIC || (uint32_t)system.f_type == RAMFS_MAGIC;
    folder->free_bytes =
        system.f_blocks > 0 ? (uint64_t)system.f_bavail * (uint64_t)system.f_bsize : FIGURE_UNKNOWN;
    return true;
}

void folder_close(struct folder *folder)
{
    folder_discard(folder);
    close_once(&folder->set);
    close_once(&folder->top);
}

/* The check follows the open, since another user may swap what a name stands for. */
static int open_set(const struct folder *folder, const char *name)
{
    int fd = openat(folder->top, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat set;
    if (fd >= 0 && (fstatat(fd, "", &set, AT_EMPTY_PATH) != 0 || !is_ours(&set) ||
                    (set.st_mode & (S_IWGRP | S_IWOTH)) != 0)) {
        close_once(&fd);
        errno = EPERM;
    }
    return fd;
}

static bool add_set(const struct folder *folder, const char *name, set_list *sets)
{
    struct stored_set set = {0};
    int fd = strlen(name) < sizeof set.name ? open_set(folder, name) : -1;
    bool has_member = false;
    for (size_t i = 0; fd >= 0 && folder_members[i] != NULL; i++) {
        struct stat file;
        if (fstatat(fd, folder_members[i], &file, AT_SYMLINK_NOFOLLOW) == 0) {
            set.bytes += (uint64_t)file.st_size;
            has_member = true;
        }
    }
    close_once(&fd);
    memcpy(set.name, name, strnlen(name, sizeof set.name - 1));
    return !has_member || ARRAY_PUSH(sets, set);
}

bool folder_list(const struct folder *folder, const char *prefix, set_list *sets, struct error *err)
{
    _Alignas(struct dirent64) char entries[8192];
    long got = 0;
    while ((got = syscall(SYS_getdents64, folder->top, entries,
                          sizeof entries - sizeof(struct dirent64))) > 0) {
        for (long at = 0; at < got;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            if (text_starts_with(entry->d_name, prefix) && !add_set(folder, entry->d_name, sets)) {
                return error_no_memory(err);
            }
            at += entry->d_reclen;
        }
    }
    return got == 0 || error_errno(err, ERROR_IO, "cannot list dump_dir");
}

void folder_remove(const struct folder *folder, const char *name)
{
    int fd = open_set(folder, name);
    for (size_t i = 0; fd >= 0 && folder_members[i] != NULL; i++) {
        unlinkat(fd, folder_members[i], 0);
    }
    if (fd >= 0) {
        unlinkat(folder->top, name, AT_REMOVEDIR);
    }
    close_once(&fd);
}

bool folder_begin_set(struct folder *folder, const char *name, struct error *err)
{
    folder->set = mkdirat(folder->top, name, 0700) == 0 ? open_set(folder, name) : -1;
    return folder->set >= 0 ||
           error_errno(err, ERROR_IO, "cannot make the private folder %s in dump_dir", name);
}

static struct label unfinished_name(const struct folder *folder)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "%s" FOLDER_UNFINISHED, folder->file_name);
    return name;
}

bool folder_create(struct folder *folder, const char *name, struct error *err)
{
    folder->file_name = name;
    folder->file = openat(folder->set, unfinished_name(folder).text,
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return folder->file >= 0 || error_errno(err, ERROR_IO, "cannot create %s", name);
}

bool folder_write(struct folder *folder, const void *data, size_t size, struct error *err)
{
    return system_write_all(folder->file, data, size) ||
           error_errno(err, ERROR_IO, "cannot write %s", folder->file_name);
}

void folder_flush(struct folder *folder)
{
    fdatasync(folder->file);
    posix_fadvise(folder->file, 0, 0, POSIX_FADV_DONTNEED);
}

bool folder_commit(struct folder *folder, struct error *err)
{
    /* This starts the writing without waiting for it; clean pages are the kernel's to reclaim. */
    posix_fadvise(folder->file, 0, 0, POSIX_FADV_DONTNEED);
    struct label name = unfinished_name(folder);
    bool ok = (close(folder->file) == 0 &&
               renameat(folder->set, name.text, folder->set, folder->file_name) == 0) ||
              error_errno(err, ERROR_IO, "cannot finish %s", folder->file_name);
    folder->file = -1;
    if (!ok) {
        unlinkat(folder->set, name.text, 0);
    }
    return ok;
}

void folder_discard(struct folder *folder)
{
    if (folder->file >= 0) {
        unlinkat(folder->set, unfinished_name(folder).text, 0);
    }
    close_once(&folder->file);
}

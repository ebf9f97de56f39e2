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

#include "agent/runtime/file_call.h"
#include "agent/runtime/sandbox.h"
#include "common/text.h"
#include "common/units.h"

enum {
    /* A busy disk can stall for seconds, and the evidence is worth the wait. */
    PATIENCE_MS = 10000,
    FLUSH_PATIENCE_MS = 60000
};

static struct file_place place_of(const struct folder *folder)
{
    return (struct file_place){folder->place, PATIENCE_MS};
}

static struct file_place place_to_flush(const struct folder *folder)
{
    return (struct file_place){folder->place, FLUSH_PATIENCE_MS};
}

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

/* Only for folders: closing one cannot hang, so it needs no file_call(). */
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

static bool make_folder(struct file_place place, int parent, const char *name)
{
    return file_call(place, SYS_mkdirat,
                     (file_arguments){FILE_NUMBER(parent), FILE_TEXT(name), FILE_NUMBER(0700)}) ==
           0;
}

static void remove_name(const struct folder *folder, int parent, const char *name, int flags)
{
    file_call(place_of(folder), SYS_unlinkat,
              (file_arguments){FILE_NUMBER(parent), FILE_TEXT(name), FILE_NUMBER(flags)});
}

/* Fails with EMLINK on another user's symbolic link, which could lead to a place that only we may
 * write to. */
static int open_part(struct file_place place, int parent, const char *name)
{
    int fd = file_open(place, parent, name, O_PATH | O_NOFOLLOW);
    struct stat file = {0};
    if (fd < 0 || (file_stat(place, fd, "", &file, AT_EMPTY_PATH) && !S_ISLNK(file.st_mode))) {
        return fd;
    }
    close(fd);
    if (S_ISLNK(file.st_mode) && (file.st_uid == 0 || is_ours(&file))) {
        return file_open(place, parent, name, O_PATH);
    }
    errno = S_ISLNK(file.st_mode) ? EMLINK : errno;
    return -1;
}

/* Opens the path part by part, for reading. If the last part is missing, it is made, or else the
 * folder that would get it is opened with O_PATH. */
static int open_path(struct file_place place, const char *path, bool may_make)
{
    char parts[PATH_MAX];
    snprintf(parts, sizeof parts, "%s", path);
    int fd = open(path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    char *rest = NULL;
    for (const char *name = strtok_r(parts, "/", &rest), *next = NULL; fd >= 0 && name != NULL;
         name = next) {
        next = strtok_r(NULL, "/", &rest);
        int inner = open_part(place, fd, name);
        if (inner < 0 && errno == ENOENT && next == NULL) {
            if (!may_make) {
                return fd;
            }
            inner =
                make_folder(place, fd, name) || errno == EEXIST ? open_part(place, fd, name) : -1;
        }
        close(fd);
        fd = inner;
    }
    int readable = fd >= 0 ? file_open(place, fd, ".", O_RDONLY | O_DIRECTORY) : -1;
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
    struct file_place place = file_place_named(path, FILE_PATIENCE_MS);
    int fd = open_path(place, path, false);
    bool ok = (fd >= 0 && file_call(place, SYS_faccessat,
                                    (file_arguments){FILE_NUMBER(fd), FILE_TEXT("."),
                                                     FILE_NUMBER(W_OK | X_OK)}) == 0) ||
              explain(ERROR_USAGE, "the process cannot write into", path, err);
    close_once(&fd);
    return ok;
}

bool folder_open(struct folder *folder, const char *path, struct error *err)
{
    struct file_place place = file_place_named(path, PATIENCE_MS);
    *folder = (struct folder){.place = place.key, .top = -1, .set = -1, .file = -1};
    if (!may_use_files(err)) {
        return false;
    }
    folder->top = open_path(place, path, true);
    struct statfs system = {0};
    if (folder->top < 0 || file_call(place, SYS_fstatfs,
                                     (file_arguments){FILE_NUMBER(folder->top),
                                                      FILE_OUT(&system, sizeof system)}) != 0) {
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
    int fd = file_open(place_of(folder), folder->top, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    struct stat set;
    if (fd >= 0 && (!file_stat(place_of(folder), fd, "", &set, AT_EMPTY_PATH) || !is_ours(&set) ||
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
        if (file_stat(place_of(folder), fd, folder_members[i], &file, AT_SYMLINK_NOFOLLOW)) {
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
    const size_t room = sizeof entries - sizeof(struct dirent64);
    file_arguments arguments = {FILE_NUMBER(folder->top), FILE_OUT(entries, room),
                                FILE_NUMBER(room)};
    long got = 0;
    while ((got = file_call(place_of(folder), SYS_getdents64, arguments)) > 0) {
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
        remove_name(folder, fd, folder_members[i], 0);
    }
    if (fd >= 0) {
        remove_name(folder, folder->top, name, AT_REMOVEDIR);
    }
    close_once(&fd);
}

bool folder_begin_set(struct folder *folder, const char *name, struct error *err)
{
    folder->set = make_folder(place_of(folder), folder->top, name) ? open_set(folder, name) : -1;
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
    folder->file = file_open(place_of(folder), folder->set, unfinished_name(folder).text,
                             O_WRONLY | O_CREAT | O_EXCL);
    return folder->file >= 0 || error_errno(err, ERROR_IO, "cannot create %s", name);
}

bool folder_write(struct folder *folder, const void *data, size_t size, struct error *err)
{
    return file_write_all(place_of(folder), folder->file, data, size) ||
           error_errno(err, ERROR_IO, "cannot write %s", folder->file_name);
}

/* This starts the writing without waiting for it; clean pages are the kernel's to reclaim. */
static void drop_cache(const struct folder *folder)
{
    file_call(place_to_flush(folder), SYS_fadvise64,
              (file_arguments){FILE_NUMBER(folder->file), FILE_NUMBER(0), FILE_NUMBER(0),
                               FILE_NUMBER(POSIX_FADV_DONTNEED)});
}

void folder_flush(struct folder *folder)
{
    file_call(place_to_flush(folder), SYS_fdatasync, (file_arguments){FILE_NUMBER(folder->file)});
    drop_cache(folder);
}

bool folder_commit(struct folder *folder, struct error *err)
{
    drop_cache(folder);
    struct label name = unfinished_name(folder);
    file_arguments renaming = {FILE_NUMBER(folder->set), FILE_TEXT(name.text),
                               FILE_NUMBER(folder->set), FILE_TEXT(folder->file_name)};
    bool ok = (file_close(place_to_flush(folder), folder->file) &&
               file_call(place_of(folder), SYS_renameat, renaming) == 0) ||
              error_errno(err, ERROR_IO, "cannot finish %s", folder->file_name);
    folder->file = -1;
    if (!ok) {
        remove_name(folder, folder->set, name.text, 0);
    }
    return ok;
}

void folder_discard(struct folder *folder)
{
    if (folder->file >= 0) {
        remove_name(folder, folder->set, unfinished_name(folder).text, 0);
        file_close(place_of(folder), folder->file);
    }
    folder->file = -1;
}

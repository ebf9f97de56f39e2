#include "cli/attach/library.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/attach/elf.h"
#include "common/array.h"
#include "common/text.h"
#include "common/version.h"

enum {
    MAX_INTERPRETERS = 5
};

static int open_file(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

/* A file that cannot be read passes for glibc's, so that elf_read_agent() can say what is wrong. */
static bool suits(const char *path, enum libc_family family)
{
    int fd = open_file(path);
    if (fd < 0) {
        return family == FAMILY_GLIBC;
    }
    bool is_for_musl = elf_read_kind(fd).uses_musl;
    close(fd);
    return is_for_musl == (family == FAMILY_MUSL);
}

static bool find_in(const char *folder, const char *place, enum libc_family family,
                    char path[PATH_MAX])
{
    static const char *const names[] = {HPCMD_SONAME, "libhpcmd.so"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char candidate[PATH_MAX + 64];
        snprintf(candidate, sizeof candidate, "%s/%s/%s", folder, place, names[i]);
        if (realpath(candidate, path) != NULL && suits(path, family)) {
            return true;
        }
    }
    return false;
}

bool library_find(enum libc_family family, char path[PATH_MAX], struct error *err)
{
    static const char *const places[][4] = {
        [FAMILY_GLIBC] = {".", "glibc", "../lib", "../lib/hpcmd/glibc"},
        [FAMILY_MUSL] = {".", "musl", "../lib", "../lib/hpcmd/musl"},
    };
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) {
        return error_errno(err, ERROR_FAILED, "cannot find hpcmd's own location");
    }
    const char *folder = dirname(program);
    for (size_t i = 0; i < COUNT_OF(places[family]); i++) {
        if (find_in(folder, places[family][i], family, path)) {
            return true;
        }
    }
    if (family == FAMILY_MUSL) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the program uses musl, and the agent for musl is neither in %s/musl nor in "
                  "../lib/hpcmd/musl",
                  folder);
        return error_hint(err,
                          "build it with: make TARGET=musl; make install then installs it too");
    }
    error_set(err, ERROR_FAILED, "the agent, " HPCMD_SONAME ", is neither in %s nor in ../lib",
              folder);
    return error_hint(err, "copy it there, or run: make install");
}

static bool find_program(const char *program, char path[PATH_MAX])
{
    if (strchr(program, '/') != NULL) {
        snprintf(path, PATH_MAX, "%s", program);
        return true;
    }
    const char *rest = getenv("PATH");
    for (rest = rest != NULL ? rest : "/bin:/usr/bin"; rest != NULL;) {
        struct stat file;
        int length = (int)strcspn(rest, ":");
        snprintf(path, PATH_MAX, "%.*s%s%s", length, rest, length > 0 ? "/" : "", program);
        if (access(path, X_OK) == 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode)) {
            return true;
        }
        rest = rest[length] == ':' ? rest + length + 1 : NULL;
    }
    return false;
}

struct executable {
    char path[PATH_MAX];
    bool is_elf; /* false also if we may not read it */
    struct elf_kind kind;
};

/* Follows the "#!" lines of scripts, and with `past_env` also to the X of "#!/usr/bin/env X". */
static bool find_executable(const char *program, bool past_env, struct executable *found)
{
    *found = (struct executable){0};
    bool exists = find_program(program, found->path);
    for (int depth = 0; exists && depth <= MAX_INTERPRETERS; depth++) {
        char line[256] = {0};
        char interpreter[256];
        char argument[256];
        int fd = open_file(found->path);
        if (fd < 0) {
            return true;
        }
        found->is_elf =
            pread(fd, line, sizeof line - 1, 0) > 0 && text_starts_with(line, "\177ELF");
        found->kind = elf_read_kind(fd);
        close(fd);
        line[strcspn(line, "\n")] = '\0';
        int words = sscanf(line, "#!%255s %255s", interpreter, argument);
        if (words < 1) {
            return true;
        }
        snprintf(found->path, sizeof found->path, "%s", interpreter);
        if (past_env && words == 2 && strcmp(text_base_name(interpreter), "env") == 0) {
            exists = find_program(argument, found->path);
        }
    }
    return false;
}

enum libc_family library_family_of_program(const char *program)
{
    struct executable found;
    if (!find_executable(program, false, &found) || !found.kind.has_loader) {
        find_executable("/bin/sh", false, &found);
    }
    return found.kind.uses_musl ? FAMILY_MUSL : FAMILY_GLIBC;
}

/* The loader ignores LD_PRELOAD in a program that gains privileges by being started. */
static const char *find_privilege(const char *path)
{
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) != 0 || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0)) {
        return NULL;
    }
    bool may_change_ids = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
    if (may_change_ids && (file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) {
        return "is set-user-ID";
    }
    if (may_change_ids && (file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) &&
        file.st_gid != getgid()) {
        return "is set-group-ID";
    }
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0) {
        return "has file capabilities";
    }
    return NULL;
}

static const char *find_obstacle(const struct executable *found)
{
    if (found->is_elf && !found->kind.is_native) {
        return "is for another architecture";
    }
    /* The loader itself names no loader, and honours LD_PRELOAD. */
    const char *name = text_base_name(found->path);
    bool is_loader = text_starts_with(name, "ld") && strstr(name, ".so") != NULL;
    if (found->is_elf && !found->kind.has_loader && !is_loader) {
        return "is statically linked";
    }
    return find_privilege(found->path);
}

bool library_check_program(const char *program, struct error *err)
{
    struct executable found;
    const char *obstacle = find_executable(program, true, &found) ? find_obstacle(&found) : NULL;
    return obstacle == NULL ||
           error_set(err, ERROR_UNSUPPORTED, "the agent cannot be loaded into %.300s, which %s",
                     found.path, obstacle);
}

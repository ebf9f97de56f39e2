#include "cli/attach/library.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/attach/elf.h"
#include "common/array.h"
#include "common/version.h"

enum {
    MAX_INTERPRETERS = 5
};

static int open_file(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

/* A file that tells nothing passes, so that the one who reads it can say that it is damaged. */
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

static int open_program(const char *program)
{
    if (strchr(program, '/') != NULL) {
        return open_file(program);
    }
    const char *rest = getenv("PATH");
    int fd = -1;
    for (rest = rest != NULL ? rest : "/bin:/usr/bin"; fd < 0 && rest != NULL;) {
        char path[PATH_MAX];
        int length = (int)strcspn(rest, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, rest, length > 0 ? "/" : "", program);
        fd = access(path, X_OK) == 0 ? open_file(path) : -1;
        rest = rest[length] == ':' ? rest + length + 1 : NULL;
    }
    return fd;
}

/* Follows the "#!" lines of scripts. False if it comes to no dynamically linked program. */
static bool read_family(const char *program, enum libc_family *family)
{
    struct elf_kind kind = {0};
    int fd = open_program(program);
    for (int depth = 0; fd >= 0; depth++) {
        char line[256] = {0};
        char interpreter[256];
        bool is_script = depth < MAX_INTERPRETERS && pread(fd, line, sizeof line - 1, 0) > 0 &&
                         sscanf(line, "#!%255s", interpreter) == 1;
        kind = elf_read_kind(fd);
        close(fd);
        fd = is_script ? open_file(interpreter) : -1;
    }
    *family = kind.uses_musl ? FAMILY_MUSL : FAMILY_GLIBC;
    return kind.has_loader;
}

enum libc_family library_family_of_program(const char *program)
{
    enum libc_family family = FAMILY_GLIBC;
    if (!read_family(program, &family)) {
        read_family("/bin/sh", &family);
    }
    return family;
}

#include "cli/symbols/files.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "cli/attach/library.h"
#include "cli/symbols/debuginfod_linux.h"
#include "cli/symbols/places.h"
#include "common/array.h"
#include "common/text.h"

#define DEBUG_FOLDER "/usr/lib/debug"

bool files_read_build_id(int fd, char digits[HEAP_BUILD_ID_DIGITS + 1])
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const void *bytes = NULL;
    ssize_t size =
        elf != NULL && elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &bytes) : -1;
    digits[0] = '\0';
    for (ssize_t i = 0; i < size && size <= HEAP_BUILD_ID_DIGITS / 2; i++) {
        snprintf(digits + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    }
    elf_end(elf);
    return size >= 0;
}

/* With no id `wanted`, any ELF file will do. */
static bool has_build_id(int fd, const char *wanted)
{
    char digits[HEAP_BUILD_ID_DIGITS + 1];
    return files_read_build_id(fd, digits) && (wanted == NULL || strcmp(digits, wanted) == 0);
}

/* Opening a device or a named pipe could act on it or block, so the kind is checked first. */
static int open_checked(const struct heap_module *module, const char *format, ...)
    PRINTF_LIKE(2, 3);
static int open_checked(const struct heap_module *module, const char *format, ...)
{
    char path[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0) {
        return -1;
    }
    struct stat file;
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    /* The files of /proc and /sys that act when read claim to be empty or one page long. */
    int fd = fstat(handle, &file) == 0 && S_ISREG(file.st_mode) && file.st_blocks > 0
                 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                 : -1;
    close(handle);
    if (fd >= 0 && !has_build_id(fd, module->build_id)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Opens the very file that is mapped, even if it was replaced or deleted. Only root may do so. */
static int open_mapped(pid_t pid, const struct heap_module *module)
{
    char folder[48];
    snprintf(folder, sizeof folder, "/proc/%d/map_files", pid);
    DIR *entries = opendir(folder);
    int fd = -1;
    for (const struct dirent *entry = NULL;
         entries != NULL && (entry = readdir(entries)) != NULL;) {
        if (strtoull(entry->d_name, NULL, 16) == module->start) {
            fd = open_checked(module, "%s/%s", folder, entry->d_name);
            break;
        }
    }
    if (entries != NULL) {
        closedir(entries);
    }
    return fd;
}

/* The kernel adds this to the path of a file that was deleted or replaced. */
static int length_without_mark(const char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strnlen(path, PATH_MAX);
    size_t kept = length > strlen(mark) ? length - strlen(mark) : length;
    return (int)(strcmp(path + kept, mark) == 0 ? kept : length);
}

/* The user vouches for --exe and --sysroot, so they serve for a module without a build id too. */
static int open_given(const struct heap_module *module)
{
    const struct places *places = places_get();
    bool verifiable = module->build_id != NULL && module->build_id[0] != '\0';
    bool is_program =
        places->recorded_program != NULL && strcmp(places->recorded_program, module->path) == 0;
    int fd = places->program != NULL && (verifiable || is_program)
                 ? open_checked(module, "%s", places->program)
                 : -1;
    if (fd >= 0 || places->sysroot == NULL || module->path[0] != '/') {
        return fd;
    }
    return open_checked(module, "%s%.*s", places->sysroot, length_without_mark(module->path),
                        module->path);
}

int files_open_given(const char *path)
{
    return open_given(&(struct heap_module){.path = (char *)path});
}

bool files_is_given_program(int fd)
{
    struct stat opened;
    struct stat given;
    return fstat(fd, &opened) == 0 && stat(places_get()->program, &given) == 0 &&
           opened.st_dev == given.st_dev && opened.st_ino == given.st_ino;
}

/* Distributions keep a link to each file under its build id. An agent that was attached has no
 * path, and is most likely our own. */
static int open_by_build_id(const struct heap_module *module)
{
    static const char *const folders[] = {DEBUG_FOLDER, "/usr/lib"};
    const char *roots[] = {places_get()->sysroot, ""};
    const char *id = module->build_id;
    int fd = -1;
    for (size_t root = roots[0] != NULL ? 0 : 1; root < COUNT_OF(roots); root++) {
        for (size_t i = 0; fd < 0 && strlen(id) > 2 && i < COUNT_OF(folders); i++) {
            fd =
                open_checked(module, "%s%s/.build-id/%.2s/%s", roots[root], folders[i], id, id + 2);
        }
    }
    char agent[PATH_MAX];
    struct error ignored;
    for (enum libc_family family = FAMILY_GLIBC; family <= FAMILY_MUSL; family++) {
        if (fd < 0 && strstr(module->path, "hpcmd") != NULL &&
            library_find(family, agent, &ignored)) {
            fd = open_checked(module, "%s", agent);
        }
    }
    return fd;
}

/* Without a build id the mapped file comes first, since another may have taken its path. */
static int open_through_process(pid_t pid, const struct heap_module *module)
{
    if (module->build_id[0] == '\0') {
        int mapped = open_mapped(pid, module);
        return mapped >= 0 ? mapped : open_checked(module, "/proc/%d/root%s", pid, module->path);
    }
    int fd = open_checked(module, "/proc/%d/root%s", pid, module->path);
    if (fd < 0) {
        fd = open_mapped(pid, module);
    }
    return fd >= 0 ? fd : open_checked(module, "/proc/%d/exe", pid);
}

int files_open_loadable(pid_t pid, const struct heap_module *module)
{
    /* Without a build id, nothing would show that a file of that name is another. */
    bool verifiable = module->build_id[0] != '\0';
    int fd = open_given(module);
    if (fd < 0 && pid != 0 && module->path[0] == '/') {
        fd = open_through_process(pid, module);
    }
    if (fd >= 0 || !verifiable) {
        return fd;
    }
    fd = open_checked(module, "%.*s", length_without_mark(module->path), module->path);
    return fd >= 0 ? fd : open_by_build_id(module);
}

int files_open_module(pid_t pid, const struct heap_module *module)
{
    int fd = files_open_loadable(pid, module);
    return fd >= 0 ? fd : files_open_debug(pid, module, NULL);
}

static int open_debug_under(const char *root, const struct heap_module *module, const char *link)
{
    const char *id = module->build_id;
    int fd = strlen(id) > 2 ? open_checked(module, "%s" DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
                                           root, id, id + 2)
                            : -1;
    if (link == NULL || strchr(link, '/') != NULL) {
        return fd;
    }
    int folder = (int)(text_base_name(module->path) - module->path);
    if (fd < 0) {
        fd = open_checked(module, "%s%.*s.debug/%s", root, folder, module->path, link);
    }
    if (fd < 0) {
        fd = open_checked(module, "%s" DEBUG_FOLDER "%.*s%s", root, folder, module->path, link);
    }
    return fd >= 0 ? fd : open_checked(module, "%s%.*s%s", root, folder, module->path, link);
}

static int fetch_debug(const struct heap_module *module)
{
    int fd = module->build_id[0] != '\0' ? debuginfod_fetch(module->build_id) : -1;
    if (fd >= 0 && !has_build_id(fd, module->build_id)) {
        close(fd);
        return -1;
    }
    return fd;
}

int files_open_debug(pid_t pid, const struct heap_module *module, const char *link)
{
    char root[32];
    snprintf(root, sizeof root, "/proc/%d/root", pid);
    const char *sysroot = places_get()->sysroot;
    int fd = sysroot != NULL ? open_debug_under(sysroot, module, link) : -1;
    if (fd < 0 && pid != 0) {
        fd = open_debug_under(root, module, link);
    }
    if (fd >= 0 || (pid != 0 && module->build_id[0] == '\0')) {
        return fd;
    }
    fd = open_debug_under("", module, link);
    return fd >= 0 ? fd : fetch_debug(module);
}

int files_open_shared_debug(pid_t pid, const struct heap_module *shared, int debug_fd)
{
    char handle[32];
    char debug[PATH_MAX] = "";
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", debug_fd);
    int folder =
        readlink(handle, debug, sizeof debug - 1) > 0 ? (int)(text_base_name(debug) - debug) : 0;
    /* A tree of debug files may have been unpacked anywhere. */
    const char *tree = strstr(debug, DEBUG_FOLDER "/");
    int fd = -1;
    if (shared->path[0] != '/') {
        fd = open_checked(shared, "%.*s%s", folder, debug, shared->path);
        if (fd < 0 && pid != 0) {
            fd = open_checked(shared, "/proc/%d/root%.*s%s", pid, folder, debug, shared->path);
        }
    } else if (tree != NULL) {
        fd = open_checked(shared, "%.*s%s", (int)(tree - debug), debug, shared->path);
    }
    /* files_open_module() ends with a search by build id. */
    return fd >= 0 ? fd : files_open_module(pid, shared);
}

bool files_has_checksum(int fd, uint32_t checksum)
{
    unsigned char bytes[1 << 16];
    uLong sum = 0;
    ssize_t got = 0;
    for (off_t at = 0; (got = pread(fd, bytes, sizeof bytes, at)) > 0; at += got) {
        sum = crc32(sum, bytes, (uInt)got);
    }
    return got == 0 && sum == checksum;
}

#include "cli/attach/target.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cli/attach/elf.h"
#include "cli/attach/libc.h"
#include "common/os/system.h"
#include "common/text.h"
#include "common/units.h"

#define PRELOAD_HINT "start the program with: hpcmd run -- PROGRAM"

bool target_read(const struct target *target, uint64_t address, void *out, size_t size)
{
    return pread(target->memory, out, size, (off_t)address) == (ssize_t)size;
}

bool target_write(const struct target *target, uint64_t address, const void *data, size_t size)
{
    return pwrite(target->memory, data, size, (off_t)address) == (ssize_t)size;
}

const struct mapping *target_find_file(const struct target *target, const char *prefix)
{
    /* Search from the top, since of two copies of a library the higher was loaded first. */
    for (size_t i = target->maps.list.count; i > 0; i--) {
        const struct mapping *mapping = &target->maps.list.items[i - 1];
        if (mapping->executable && text_starts_with(text_base_name(mapping->path), prefix)) {
            return mapping;
        }
    }
    return NULL;
}

const char *target_inner_path(const struct target *target, const struct mapping *mapping)
{
    char link[96];
    char root[PATH_MAX] = {0};
    snprintf(link, sizeof link, "%s/root", target->folder);
    ssize_t length = readlink(link, root, sizeof root - 1);
    return length > 1 && text_starts_with(mapping->path, root) && mapping->path[length] == '/'
               ? mapping->path + length
               : mapping->path;
}

static int open_if_same(const char *path, const struct mapping *mapping)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_ino == mapping->inode
               ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
               : -1;
}

int target_open_file(const struct target *target, const struct mapping *mapping)
{
    char path[PATH_MAX + 80];
    snprintf(path, sizeof path, "%s/exe", target->folder);
    int fd = open_if_same(path, mapping);
    snprintf(path, sizeof path, "%s/root%s", target->folder, target_inner_path(target, mapping));
    return fd >= 0 ? fd : open_if_same(path, mapping);
}

bool target_find_mount(const struct target *target, const char *path, struct statvfs *mount)
{
    char outer[PATH_MAX + 80];
    snprintf(outer, sizeof outer, "%s/root%s", target->folder, path);
    return statvfs(outer, mount) == 0;
}

size_t target_read_constant(const struct target *target, const struct mapping *mapping,
                            uint64_t address, void *out, size_t size)
{
    int fd = mapping->inode != 0 ? target_open_file(target, mapping) : -1;
    if (fd < 0) {
        ssize_t got = pread(target->memory, out, size, (off_t)address);
        return got > 0 ? (size_t)got : 0;
    }
    ssize_t got = pread(fd, out, size, (off_t)(mapping->offset + address - mapping->start));
    close(fd);
    if (got <= 0) {
        return 0;
    }
    /* A mapping has zeros for the rest of the file's last page. */
    size_t whole = min_u64(size, align_up(address + (size_t)got, system_page_size()) - address);
    memset((char *)out + got, 0, whole - (size_t)got);
    return whole;
}

bool target_may_export(const struct target *target, const struct mapping *mapping,
                       const char *symbol)
{
    char path[PATH_MAX + 80];
    struct stat file;
    snprintf(path, sizeof path, "%s/exe", target->folder);
    if (mapping != NULL && (stat(path, &file) != 0 || file.st_ino != mapping->inode)) {
        snprintf(path, sizeof path, "%s/root%s", target->folder,
                 target_inner_path(target, mapping));
    }
    int fd = stat(path, &file) == 0 && S_ISREG(file.st_mode)
                 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                 : -1;
    bool exports = fd < 0 || elf_may_export(fd, symbol);
    if (fd >= 0) {
        close(fd);
    }
    return exports;
}

bool target_explain_denial(const struct process *process, struct error *err)
{
    struct buffer text = {0};
    long scope =
        proc_read(&text, "/proc/sys/kernel/yama/ptrace_scope") ? strtol(text.data, NULL, 10) : 0;
    buffer_free(&text);
    bool is_root = geteuid() == 0;
    if (!is_root && process->uid != geteuid()) {
        error_set(err, ERROR_PERMISSION, "cannot attach to process %d, which belongs to user %u",
                  process->pid, process->uid);
        return error_hint(err, "run hpcmd as root or as that user");
    }
    if (scope >= (is_root ? 3 : 1)) {
        error_set(err, ERROR_PERMISSION,
                  "cannot attach to process %d: Yama forbids it (kernel.yama.ptrace_scope is %ld)",
                  process->pid, scope);
        return error_hint(err, "%s" PRELOAD_HINT, scope < 3 ? "run hpcmd as root, or " : "");
    }
    error_set(err, ERROR_PERMISSION, "cannot attach to process %d: %s", process->pid,
              is_root
                  ? "ptrace is not permitted"
                  : "it is not dumpable or has more rights than we, or ptrace is not permitted");
    return error_hint(
        err,
        "run hpcmd as root with CAP_SYS_PTRACE (docker: --cap-add SYS_PTRACE), or " PRELOAD_HINT);
}

static struct elf_kind read_kind(const struct target *target)
{
    char path[96];
    snprintf(path, sizeof path, "%s/exe", target->folder);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct elf_kind kind =
        fd >= 0 ? elf_read_kind(fd) : (struct elf_kind){.is_native = true, .has_loader = true};
    if (fd >= 0) {
        close(fd);
    }
    return kind;
}

static bool check_machine(const struct target *target, struct error *err)
{
    if (!read_kind(target).is_native) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d is a 32-bit program or one for another machine", target->process.pid);
        return error_hint(err, "hpcmd works on 64-bit programs; pmap -x shows this one's memory");
    }
    return true;
}

static bool check_loader(const struct target *target, struct error *err)
{
    /* A program that was started as "ld.so PROGRAM" names no loader either. */
    if (!read_kind(target).has_loader && libc_find(target) == NULL) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d is statically linked, so it cannot load the agent",
                  target->process.pid);
        return error_hint(err, "link it dynamically; diagnose, leaks and the other commands that "
                               "only read work without an agent");
    }
    return true;
}

static bool check_root(const struct target *target, struct error *err)
{
    char path[96];
    struct statfs filesystem;
    snprintf(path, sizeof path, "%s/root/proc", target->folder);
    bool is_there = statfs(path, &filesystem) == 0;
    if (is_there && filesystem.f_type == PROC_SUPER_MAGIC) {
        return true;
    }
    /* CAP_PERFMON opens a process's maps, but not its root. */
    if (!is_there && (errno == EACCES || errno == EPERM)) {
        return target_explain_denial(&target->process, err);
    }
    error_set(err, ERROR_UNSUPPORTED,
              "process %d has no /proc inside its root, which the agent needs",
              target->process.pid);
    return error_hint(err, "mount it there: nsenter -t %d -m -p mount -t proc proc /proc",
                      target->process.pid);
}

bool target_open(struct target *target, const struct process *process, struct error *err)
{
    *target = (struct target){.process = *process, .memory = -1};
    snprintf(target->folder, sizeof target->folder, "/proc/%d/task/%d", process->pid,
             process->live_tid);
    if (!process_is_alive(process)) {
        return error_set(err, ERROR_UNREACHABLE, "process %d has ended", process->pid);
    }
    char path[96];
    snprintf(path, sizeof path, "%s/maps", target->folder);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return errno == EACCES || errno == EPERM
                   ? target_explain_denial(process, err)
                   : error_errno(err, ERROR_UNREACHABLE, "cannot read %s", path);
    }
    close(fd);
    return maps_read(&target->maps, target->folder, "maps", err) && check_machine(target, err);
}

bool target_check_loadable(const struct target *target, struct error *err)
{
    return check_loader(target, err) && check_root(target, err);
}

bool target_open_memory(struct target *target, struct error *err)
{
    char path[96];
    snprintf(path, sizeof path, "%s/mem", target->folder);
    if (target->memory >= 0) {
        close(target->memory);
    }
    target->memory = open(path, O_RDWR | O_CLOEXEC);
    if (target->memory < 0 && (errno == EACCES || errno == EPERM)) {
        return target_explain_denial(&target->process, err);
    }
    if (target->memory < 0 || !process_is_alive(&target->process)) {
        return error_set(err, ERROR_UNREACHABLE, "process %d has ended", target->process.pid);
    }
    return maps_read(&target->maps, target->folder, "maps", err);
}

uint64_t target_search_code(const struct target *target, const struct mapping *code,
                            const char *(*find)(const char *code, size_t size))
{
    enum {
        PIECE_BYTES = 256 * 1024,
        OVERLAP_BYTES = 64
    };
    char *piece = code != NULL ? memory_alloc(PIECE_BYTES) : NULL;
    if (piece == NULL) {
        return 0;
    }
    uint64_t address = 0;
    for (uint64_t at = code->start; address == 0 && at < code->end;
         at += PIECE_BYTES - OVERLAP_BYTES) {
        size_t size =
            target_read_constant(target, code, at, piece, min_u64(code->end - at, PIECE_BYTES));
        const char *found = find(piece, size);
        if (found != NULL) {
            /* A debugger's breakpoint or a patch may have changed what the file has. */
            char present[OVERLAP_BYTES];
            address = at + (uint64_t)(found - piece);
            size = min_u64(code->end - address, sizeof present);
            bool is_there = target_read(target, address, present, size);
            address = is_there && find(present, size) == present ? address : 0;
        }
    }
    memory_free(piece);
    return address;
}

uint64_t target_read_auxiliary(const struct target *target, uint64_t type)
{
    struct buffer vector = {0};
    uint64_t entry[2] = {0};
    proc_read(&vector, "%s/auxv", target->folder);
    for (size_t at = 0; entry[0] != type && at + sizeof entry <= vector.size; at += sizeof entry) {
        memcpy(entry, vector.data + at, sizeof entry);
    }
    buffer_free(&vector);
    return entry[0] == type ? entry[1] : 0;
}

bool target_check_same_program(struct target *target, struct error *err)
{
    target->is_starting = !target_read(target, target->signal_return, &(char){0}, 1);
    if (target->is_starting) {
        error_set(err, ERROR_UNREACHABLE, "process %d has ended or run another program",
                  target->process.pid);
        return error_hint(err, "try again");
    }
    return true;
}

/* The kernel may force a write to read-only memory only through the file of a task that the writer
 * traces: see proc_mem_foll_force() in its fs/proc/base.c. If the old file still reads after the
 * new one is open, no exec came between them, so both are the address space that was inspected. */
bool target_write_through(struct target *target, pid_t tid, struct error *err)
{
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/task/%d/mem", target->process.pid, tid);
    int memory = open(path, O_RDWR | O_CLOEXEC);
    if (memory < 0) {
        return error_errno(err, ERROR_UNREACHABLE, "cannot open %s", path);
    }
    if (!target_check_same_program(target, err)) {
        close(memory);
        return false;
    }
    close(target->memory);
    target->memory = memory;
    return true;
}

void target_close(struct target *target)
{
    if (target->memory >= 0) {
        close(target->memory);
    }
    maps_free(&target->maps);
    id_map_free(&target->verdicts);
    id_map_free(&target->refused_waits);
}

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
#include "cli/attach/frame.h"
#include "common/text.h"
#include "common/units.h"

#define PRELOAD_HINT "start the program with: hpcmd run -- PROGRAM"
#define MAX_LIBC_BYTES (64 * MIB)

enum {
    STARTUP_POLLS = 50,
    STARTUP_POLL_US = 10000
};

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
    /* From the top: of two copies of a library, the higher was loaded first. */
    for (size_t i = target->maps.list.count; i > 0; i--) {
        const struct mapping *mapping = &target->maps.list.items[i - 1];
        if (mapping->executable && text_starts_with(text_base_name(mapping->path), prefix)) {
            return mapping;
        }
    }
    return NULL;
}

bool target_may_export(const struct target *target, const struct mapping *mapping,
                       const char *symbol)
{
    char path[PATH_MAX + 80];
    struct stat file;
    snprintf(path, sizeof path, "%s/exe", target->folder);
    if (mapping != NULL && (stat(path, &file) != 0 || file.st_ino != mapping->inode)) {
        snprintf(path, sizeof path, "%s/root%s", target->folder, mapping->path);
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

static const struct mapping *find_libc(const struct target *target)
{
    const struct mapping *libc = target_find_file(target, "libc.so.6");
    return libc != NULL ? libc : target_find_file(target, "libc-2.");
}

static bool check_program(const struct target *target, struct error *err)
{
    char path[96];
    snprintf(path, sizeof path, "%s/exe", target->folder);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct elf_kind kind =
        fd >= 0 ? elf_read_kind(fd) : (struct elf_kind){.is_native = true, .has_loader = true};
    if (fd >= 0) {
        close(fd);
    }
    pid_t pid = target->process.pid;
    if (!kind.is_native) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d is a 32-bit program or one for another machine", pid);
        return error_hint(err, "hpcmd works on 64-bit programs; pmap -x shows this one's memory");
    }
    /* A program that was started as "ld.so PROGRAM" names no loader either. */
    if (!kind.has_loader && find_libc(target) == NULL) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d is statically linked, so it cannot load the agent", pid);
        return error_hint(err, "link it dynamically; pmap -x shows its memory");
    }
    if (target_find_file(target, "ld-musl") != NULL) {
        error_set(err, ERROR_UNSUPPORTED, "process %d uses musl, and this agent is built for glibc",
                  pid);
        return error_hint(err, "pmap -x shows its memory");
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
    return maps_read(&target->maps, target->folder, "maps", err) && check_program(target, err) &&
           check_root(target, err);
}

/* A process that has only just started may not have mapped libc yet. */
static bool open_memory(struct target *target, struct error *err)
{
    char path[96];
    snprintf(path, sizeof path, "%s/mem", target->folder);
    for (int i = 0; i < STARTUP_POLLS; i++) {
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
        if (!maps_read(&target->maps, target->folder, "maps", err)) {
            return false;
        }
        if (find_libc(target) != NULL) {
            return true;
        }
        usleep(STARTUP_POLL_US);
    }
    error_set(err, ERROR_UNSUPPORTED, "process %d does not use glibc, which the agent needs",
              target->process.pid);
    return error_hint(err, "pmap -x shows its memory");
}

/* From the process's memory, since the file may have been replaced by an upgrade. */
static uint64_t copy_libc(const struct target *target, struct buffer *image)
{
    const struct mapping *code = find_libc(target);
    const struct mapping *first = code;
    const struct mapping *end = target->maps.list.items + target->maps.list.count;
    while (first > target->maps.list.items && first->offset != 0 &&
           first[-1].inode == code->inode) {
        first--;
    }
    for (const struct mapping *mapping = first; mapping < end && mapping->inode == code->inode &&
                                                (mapping == first || mapping->offset != 0);
         mapping++) {
        uint64_t size = mapping->end - mapping->start;
        if (!mapping->readable || mapping->offset + size > MAX_LIBC_BYTES) {
            continue;
        }
        uint64_t growth = mapping->offset + size - min_u64(image->size, mapping->offset + size);
        char *room = buffer_reserve(image, growth);
        if (room == NULL) {
            return 0;
        }
        memset(room, 0, growth);
        buffer_commit(image, growth);
        if (!target_read(target, mapping->start, image->data + mapping->offset, size)) {
            return 0;
        }
    }
    return first->start;
}

bool target_read_libc(struct target *target, const char *needed_version, struct error *err)
{
    /* A version is a symbol too. */
    const char *names[LIBC_FUNCTIONS + 1] = {"mmap",    "mprotect",         "munmap",
                                             "syscall", "__errno_location", "dlopen",
                                             "dlsym",   "dlerror",          needed_version};
    uint64_t addresses[COUNT_OF(names)] = {0};
    if (!open_memory(target, err)) {
        return false;
    }
    struct buffer image = {0};
    uint64_t base = copy_libc(target, &image);
    const struct mapping *code = find_libc(target);
    bool readable = base != 0 && code->offset + code->end - code->start <= image.size;
    const char *found =
        readable ? frame_find_signal_return(image.data + code->offset, code->end - code->start)
                 : NULL;
    target->signal_return =
        found != NULL ? code->start + (uint64_t)(found - image.data) - code->offset : 0;
    readable = found != NULL && elf_find_in_image(&image, base, names, addresses, COUNT_OF(names));
    buffer_free(&image);
    if (!readable) {
        target->is_starting = true;
        error_set(err, ERROR_UNREACHABLE, "cannot read the C library of process %d",
                  target->process.pid);
        return error_hint(err, "it may be starting or ending; try again");
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (addresses[i] == 0) {
            error_set(err, ERROR_UNSUPPORTED,
                      "the C library of process %d is too old: this agent needs glibc %s",
                      target->process.pid, needed_version + strlen("GLIBC_"));
            return error_hint(err, "build hpcmd against that process's glibc");
        }
    }
    memcpy(target->functions, addresses, sizeof target->functions);
    return true;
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

void target_close(struct target *target)
{
    if (target->memory >= 0) {
        close(target->memory);
    }
    maps_free(&target->maps);
    id_map_free(&target->verdicts);
    id_map_free(&target->refused_waits);
}

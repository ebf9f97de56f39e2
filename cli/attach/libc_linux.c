#include "cli/attach/libc.h"

#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/attach/elf.h"
#include "cli/attach/frame.h"
#include "cli/attach/split.h"
#include "common/text.h"
#include "common/units.h"
#include "common/version.h"

#define MAX_LIBC_BYTES (64 * MIB)

enum {
    STARTUP_POLLS = 50,
    STARTUP_POLL_US = 10000
};

/* musl's library is its own loader, and is mapped under either name. */
static const struct mapping *find_musl(const struct target *target)
{
    const struct mapping *loader = target_find_file(target, "ld-musl-");
    for (size_t i = 0; loader == NULL && i < target->maps.list.count; i++) {
        const struct mapping *mapping = &target->maps.list.items[i];
        const char *name = text_base_name(mapping->path);
        if (mapping->executable &&
            (strcmp(name, "libc.so") == 0 || strcmp(name, "libc.so (deleted)") == 0)) {
            loader = mapping;
        }
    }
    return loader;
}

const struct mapping *libc_find(const struct target *target)
{
    const struct mapping *libc = target_find_file(target, "libc.so.6");
    libc = libc != NULL ? libc : target_find_file(target, "libc-2.");
    return libc != NULL ? libc : find_musl(target);
}

enum libc_family libc_family_of(const struct target *target)
{
    const struct mapping *libc = libc_find(target);
    return libc != NULL && libc == find_musl(target) ? FAMILY_MUSL : FAMILY_GLIBC;
}

/* A process that has only just started may not have mapped libc yet. */
static bool open_memory(struct target *target, struct error *err)
{
    for (int i = 0; i < STARTUP_POLLS; i++) {
        if (!target_open_memory(target, err)) {
            return false;
        }
        if (libc_find(target) != NULL) {
            return true;
        }
        usleep(STARTUP_POLL_US);
    }
    error_set(err, ERROR_UNSUPPORTED,
              "process %d does not use glibc or musl, one of which the agent needs",
              target->process.pid);
    return error_hint(err, "pmap -x shows its memory");
}

/* Copies libc as the process has it mapped, since an upgrade may have replaced the file. Returns
 * its base address, or 0. */
static uint64_t copy_libc(const struct target *target, struct buffer *image)
{
    const struct mapping *code = libc_find(target);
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
        /* What the loader has relocated lies just before the writable data. */
        bool is_constant = !mapping->writable && mapping + 1 < end && !mapping[1].writable;
        char *out = image->data + mapping->offset;
        if (is_constant ? target_read_constant(target, mapping, mapping->start, out, size) != size
                        : !target_read(target, mapping->start, out, size)) {
            return 0;
        }
    }
    return first->start;
}

/* The sigreturn trampoline is in the vDSO on aarch64, and in libc on x86-64. */
static uint64_t find_signal_return(const struct target *target)
{
    uint64_t address =
        target_search_code(target, target_find_file(target, "[vdso]"), frame_find_signal_return);
    return address != 0 ? address
                        : target_search_code(target, libc_find(target), frame_find_signal_return);
}

static bool read_symbols(struct target *target, const char *const *names, uint64_t *addresses,
                         size_t count, struct error *err)
{
    struct buffer image = {0};
    uint64_t base = copy_libc(target, &image);
    target->signal_return = find_signal_return(target);
    bool readable = base != 0 && target->signal_return != 0 &&
                    elf_find_in_image(&image, base, names, addresses, count);
    buffer_free(&image);
    if (!readable) {
        target->is_starting = true;
        error_set(err, ERROR_UNREACHABLE, "cannot read the C library of process %d",
                  target->process.pid);
        return error_hint(err, "it may be starting or ending; try again");
    }
    return true;
}

bool libc_open(struct target *target, struct error *err)
{
    bool ok = open_memory(target, err);
    target->family = libc_family_of(target);
    return ok;
}

bool libc_read(struct target *target, const char *needed_version, struct error *err)
{
    /* A version is a symbol too. */
    const char *names[LIBC_FUNCTIONS + 1] = {
        "mmap",         "mprotect",         "munmap",
        "syscall",      "__errno_location", "dlopen",
        "dlsym",        "dlerror",          "__libc_dlopen_mode",
        "__libc_dlsym", needed_version};
    uint64_t found[COUNT_OF(names)] = {0};
    if (!read_symbols(target, names, found, COUNT_OF(names), err)) {
        return false;
    }
    memcpy(target->functions, found, sizeof target->functions);
    target->is_split = found[LIBC_DLOPEN] == 0;
    bool complete = target->is_split ? found[LIBC_OWN_DLOPEN] != 0 && found[LIBC_OWN_DLSYM] != 0
                                     : found[LIBC_DLSYM] != 0 && found[LIBC_DLERROR] != 0;
    for (size_t i = 0; i < LIBC_DLOPEN; i++) {
        complete = complete && found[i] != 0;
    }
    if (target->family == FAMILY_GLIBC && found[LIBC_FUNCTIONS] == 0) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the C library of process %d is too old: this agent needs glibc %s",
                  target->process.pid, needed_version + strlen("GLIBC_"));
        return error_hint(err, "build hpcmd against that process's glibc");
    }
    if (!complete) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the C library of process %d lacks a function that loads the agent",
                  target->process.pid);
        return error_hint(err, "pmap -x shows its memory");
    }
    return !target->is_split || split_prepare(target, libc_find(target), err);
}

struct stub_plan libc_make_plan(const struct target *target)
{
    struct stub_plan plan = {
        .may_be_loaded = target_find_file(target, "libhpcmd") != NULL ||
                         target_find_file(target, "memfd:libhpcmd") != NULL,
        .knows_sonames = target->family != FAMILY_MUSL,
        .prefix_length = strlen(ATTACH_PATH_PREFIX),
        .path = ATTACH_PATH_PREFIX,
        .soname = HPCMD_SONAME,
        .entry = ATTACH_ENTRY,
        .libdl_soname = "libdl.so.2",
        .libdl_names = {"dlopen", "dlsym", "dlerror"},
        .parts = target->parts,
    };
    memcpy(&plan.syscall, &target->functions[LIBC_SYSCALL], sizeof plan.syscall);
    memcpy(&plan.errno_location, &target->functions[LIBC_ERRNO], sizeof plan.errno_location);
    memcpy(&plan.dlopen, &target->functions[LIBC_DLOPEN], sizeof plan.dlopen);
    memcpy(&plan.dlsym, &target->functions[LIBC_DLSYM], sizeof plan.dlsym);
    memcpy(&plan.dlerror, &target->functions[LIBC_DLERROR], sizeof plan.dlerror);
    memcpy(&plan.own_dlopen, &target->functions[LIBC_OWN_DLOPEN], sizeof plan.own_dlopen);
    memcpy(&plan.own_dlsym, &target->functions[LIBC_OWN_DLSYM], sizeof plan.own_dlsym);
    return plan;
}

int libc_setxid_signal(const struct target *target)
{
    return target->family == FAMILY_MUSL ? 34 : 33;
}

bool libc_is_safe_futex(const struct target *target, const uint64_t arguments[6])
{
    enum {
        GLIBC_LOCK_CONTENDED = 2,
        MUSL_CONDITION_OR_JOIN = 2,
        MUSL_SEMAPHORE = -1,
    };
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    int value = (int)arguments[2];
    /* glibc's conditions, semaphores and joins use the bitset form, and none of libc's locks. */
    if (operation != FUTEX_WAIT) {
        return operation == FUTEX_WAIT_BITSET;
    }
    /* musl's locks wait for other values. The one of its list of threads waits for a thread's id,
     * which may be 2, but is not private. From 1.2.4 on, a semaphore waits for INT32_MIN. */
    if (target->family == FAMILY_MUSL) {
        return ((int)arguments[1] & FUTEX_PRIVATE_FLAG) != 0 &&
               (value == MUSL_CONDITION_OR_JOIN || value == MUSL_SEMAPHORE || value == INT32_MIN);
    }
    /* Allocators' spin locks have a timeout. */
    return value != GLIBC_LOCK_CONTENDED && arguments[3] == 0;
}

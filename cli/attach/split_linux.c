#include "cli/attach/split.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/attach/elf.h"
#include "common/text.h"

#define PRELOAD_HINT "start the program with: hpcmd run -- PROGRAM"

/* Without libpthread these do nothing, not even initialise a mutex, and pthread_self() may be 0.
 * Loading it would make them real in the middle of their use. */
static bool check_pthread_stubs_unused(struct target *target, struct error *err)
{
    static const char *const stubs[] = {"pthread_mutex_lock", "pthread_cond_signal",
                                        "pthread_cond_broadcast", "pthread_self"};
    for (size_t i = 0; i < target->maps.list.count; i++) {
        const struct mapping *mapping = &target->maps.list.items[i];
        if (!mapping->executable || mapping->inode == 0) {
            continue;
        }
        int fd = target_open_file(target, mapping);
        bool may_use = fd < 0 || elf_may_import(fd, stubs, COUNT_OF(stubs));
        if (fd >= 0) {
            close(fd);
        }
        if (may_use) {
            /* One that is starting may be about to load libpthread. */
            target->is_starting = true;
            error_set(err, ERROR_UNSUPPORTED,
                      "process %d runs without libpthread, and loading it now would change the "
                      "pthread functions that %.200s %s",
                      target->process.pid, text_base_name(mapping->path),
                      fd < 0 ? "may call" : "calls");
            return error_hint(err, PRELOAD_HINT);
        }
    }
    return true;
}

static bool is_loaded(const struct target *target, const char *name)
{
    char soname[32];
    char versioned[32];
    snprintf(soname, sizeof soname, "%s.so", name);
    snprintf(versioned, sizeof versioned, "%s-2.", name);
    return target_find_file(target, soname) != NULL || target_find_file(target, versioned) != NULL;
}

/* The parts share private structures with libc, so they must be of the same build: those beside
 * it, as long as it has not been replaced. */
static bool find_part(const struct target *target, const struct mapping *libc, const char *name,
                      int version, char out[STUB_PATH_BYTES], struct error *err)
{
    if (is_loaded(target, name)) {
        snprintf(out, STUB_PATH_BYTES, "%s.so.%d", name, version);
        return true;
    }
    int fd = target_open_file(target, libc);
    if (fd < 0) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d has not loaded %s, and its C library has been replaced or is outside "
                  "its root, so the one that goes with it cannot be found",
                  target->process.pid, name);
        return error_hint(err, "restart the program, or " PRELOAD_HINT);
    }
    close(fd);
    const char *path = target_inner_path(target, libc);
    return snprintf(out, STUB_PATH_BYTES, "%.*s%s.so.%d", (int)(text_base_name(path) - path), path,
                    name, version) < STUB_PATH_BYTES ||
           error_set(err, ERROR_UNSUPPORTED, "the path of the C library of process %d is too long",
                     target->process.pid);
}

bool split_prepare(struct target *target, const struct mapping *libc, struct error *err)
{
    return find_part(target, libc, "libpthread", 0, target->parts.libpthread, err) &&
           find_part(target, libc, "libdl", 2, target->parts.libdl, err) &&
           (is_loaded(target, "libpthread") || check_pthread_stubs_unused(target, err));
}

/* stub_run() is copied into another process, so it may refer to nothing outside itself: no other
 * function, no string and no table. mk/product.mk compiles it with flags of its own.
 */
#include "cli/attach/stub.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define INSIDE_STUB static inline __attribute__((always_inline))

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern const char __start_hpcmd_stub[];
extern const char __stop_hpcmd_stub[];
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

INSIDE_STUB void append_number(char *out, unsigned long number)
{
    for (unsigned long rest = number; rest >= 10; rest /= 10) {
        out++;
    }
    out[1] = '\0';
    do {
        *out-- = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
}

/* dlerror() is called twice, so that the host finds no error of ours pending. */
INSIDE_STUB void take_loader_error(struct stub_plan *plan)
{
    const char *text = plan->dlerror();
    for (size_t i = 0; text != NULL && text[i] != '\0' && i + 1 < sizeof plan->request.message;
         i++) {
        plan->request.message[i] = text[i];
        plan->request.message[i + 1] = '\0';
    }
    plan->dlerror();
}

/* Loads the library by its descriptor's path, from which the agent knows that it was attached. */
INSIDE_STUB void *load_descriptor(struct stub_plan *plan, long fd)
{
    plan->step = STUB_LOAD;
    append_number(plan->path + plan->prefix_length, (unsigned long)fd);
    return plan->dlopen(plan->path, RTLD_NOW | (plan->knows_sonames ? RTLD_LOCAL : RTLD_GLOBAL));
}

/* This comes first, since the target may see none of our files. */
INSIDE_STUB void *load_from_memory(struct stub_plan *plan)
{
    plan->step = STUB_MEMFD;
    long fd = plan->syscall(SYS_memfd_create, plan->soname, (long)MFD_CLOEXEC);
    void *library = NULL;
    if (fd >= 0) {
        plan->step = STUB_WRITE;
        if (plan->syscall(SYS_write, fd, plan->library, plan->library_bytes) ==
            plan->library_bytes) {
            library = load_descriptor(plan, fd);
        }
    }
    plan->cause = *plan->errno_location();
    if (fd >= 0) {
        plan->syscall(SYS_close, fd);
    }
    return library;
}

INSIDE_STUB void *load(struct stub_plan *plan)
{
    void *library = plan->may_use_memfd ? load_from_memory(plan) : NULL;
    if (library != NULL || plan->file[0] == '\0') {
        return library;
    }
    plan->step = STUB_MEMFD;
    long fd = plan->syscall(SYS_openat, (long)AT_FDCWD, plan->file, (long)(O_RDONLY | O_CLOEXEC));
    plan->cause = *plan->errno_location();
    if (fd >= 0) {
        library = load_descriptor(plan, fd);
        plan->syscall(SYS_close, fd);
    }
    return library;
}

INSIDE_STUB int load_libdl(struct stub_plan *plan)
{
    void *libdl = plan->own_dlopen(plan->parts.libdl, RTLD_NOW);
    /* Open it by its soname too: before glibc 2.28, the loader serves only a libdl of that name. */
    if (libdl == NULL || plan->own_dlopen(plan->libdl_soname, RTLD_NOW) != libdl) {
        return 0;
    }
    *(void **)&plan->dlopen = plan->own_dlsym(libdl, plan->libdl_names[0]);
    *(void **)&plan->dlsym = plan->own_dlsym(libdl, plan->libdl_names[1]);
    *(void **)&plan->dlerror = plan->own_dlsym(libdl, plan->libdl_names[2]);
    return plan->dlopen != NULL && plan->dlsym != NULL && plan->dlerror != NULL;
}

/* If several copies of the agent are loaded, this finds the first. */
INSIDE_STUB void *find_entry(struct stub_plan *plan)
{
    plan->step = STUB_LOAD;
    if (!plan->knows_sonames) {
        return plan->dlsym(RTLD_DEFAULT, plan->entry);
    }
    void *library = plan->dlopen(plan->soname, RTLD_NOW | RTLD_NOLOAD);
    return library != NULL ? plan->dlsym(library, plan->entry) : NULL;
}

INSIDE_STUB void load_and_start(struct stub_plan *plan, int is_split)
{
    attach_entry *entry = NULL;
    plan->step = STUB_LOAD;
    if (!is_split || plan->dlopen(plan->parts.libpthread, RTLD_NOW) != NULL) {
        *(void **)&entry = plan->may_be_loaded ? find_entry(plan) : NULL;
        if (entry == NULL && (plan->knows_sonames || !plan->may_be_loaded) && load(plan) != NULL) {
            *(void **)&entry = find_entry(plan);
        }
    }
    if (entry == NULL) {
        take_loader_error(plan);
    } else {
        plan->step = entry(&plan->request) == 0 ? STUB_DONE : STUB_START;
    }
}

__attribute__((section("hpcmd_stub"), used, noinline)) static void stub_run(struct stub_plan *plan)
{
    int saved_errno = *plan->errno_location();
    int is_split = plan->dlopen == NULL;
    plan->step = STUB_LIBDL;
    if (!is_split || load_libdl(plan)) {
        load_and_start(plan, is_split);
    }
    *plan->errno_location() = saved_errno;
    plan->syscall(SYS_getpid, (long)STUB_MARK);
}

const void *stub_code(size_t *size)
{
    *size = (size_t)((uintptr_t)__stop_hpcmd_stub - (uintptr_t)__start_hpcmd_stub);
    return __start_hpcmd_stub;
}

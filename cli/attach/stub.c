/* stub_run() is copied into another process, so it may refer to nothing outside itself: no other
 * function, no string and no table. mk/product.mk compiles it with flags of its own.
 */
#include "cli/attach/stub.h"

#include <dlfcn.h>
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

/* By descriptor, since the target may see none of our files. */
INSIDE_STUB void *load(struct stub_plan *plan)
{
    plan->step = STUB_MEMFD;
    long fd = plan->syscall(SYS_memfd_create, plan->soname, (long)MFD_CLOEXEC);
    void *library = NULL;
    if (fd >= 0) {
        plan->step = STUB_WRITE;
        if (plan->syscall(SYS_write, fd, plan->library, plan->library_bytes) ==
            plan->library_bytes) {
            plan->step = STUB_LOAD;
            append_number(plan->path + plan->prefix_length, (unsigned long)fd);
            library = plan->dlopen(plan->path, RTLD_NOW | RTLD_LOCAL);
        }
    }
    plan->cause = *plan->errno_location();
    if (fd >= 0) {
        plan->syscall(SYS_close, fd);
    }
    /* Should two have loaded it at once, both go on with the first copy. */
    return library != NULL ? plan->dlopen(plan->soname, RTLD_NOW | RTLD_NOLOAD) : NULL;
}

__attribute__((section("hpcmd_stub"), used, noinline)) static void stub_run(struct stub_plan *plan)
{
    int saved_errno = *plan->errno_location();
    void *library = plan->may_be_loaded ? plan->dlopen(plan->soname, RTLD_NOW | RTLD_NOLOAD) : NULL;
    library = library != NULL ? library : load(plan);
    attach_entry *entry = NULL;
    if (library != NULL) {
        plan->step = STUB_LOAD;
        *(void **)&entry = plan->dlsym(library, plan->entry);
    }
    if (entry == NULL) {
        take_loader_error(plan);
    } else {
        plan->step = entry(&plan->request) == 0 ? STUB_DONE : STUB_START;
    }
    *plan->errno_location() = saved_errno;
    plan->syscall(SYS_getpid, (long)STUB_MARK);
}

const void *stub_code(size_t *size)
{
    *size = (size_t)((uintptr_t)__stop_hpcmd_stub - (uintptr_t)__start_hpcmd_stub);
    return __start_hpcmd_stub;
}

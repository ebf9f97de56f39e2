#include "agent/runtime/libunwind_guards.h"

#include <errno.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "agent/runtime/sandbox.h"
#include "common/array.h"
#include "common/heap/peek.h"
#include "common/os/cpu.h"
#include "common/os/system.h"

static module_iterator *_Atomic iterator;
static jmp_buf *escape;

void libunwind_use_modules(module_iterator *iterate)
{
    iterator = iterate;
}

int libunwind_dl_iterate_phdr(module_visitor *visit, void *context)
{
    module_iterator *iterate = iterator;
    jmp_buf here;
    volatile int result = 0;
    if (iterate != NULL) {
        escape = &here;
        if (setjmp(here) == 0) {
            result = iterate(visit, context);
        }
        escape = NULL;
    }
    return result;
}

/* libunwind aborts while it visits a module whose .eh_frame_hdr does not say where .eh_frame is.
 * That module then counts as having no tables. The only other abort() is in unw_resume(). */
_Noreturn void libunwind_abort(void)
{
    longjmp(*escape, 1);
}

/* libunwind tests an address by writing it to a pipe that it keeps open, in whichever descriptor
 * table it happens to run. From 1.8 on that is one function, and this takes its place. */
bool libunwind_address_is_valid(uint64_t address, size_t size)
{
    /* It asks about one word at a time, which lies on two pages at most. */
    return peek_is_readable(align_down(address, sizeof address)) &&
           peek_is_readable(align_down(address + size - 1, sizeof address));
}

/* These three give earlier versions the answer without a pipe. */
int libunwind_pipe2(int ends[2], int flags)
{
    (void)flags;
    ends[0] = ends[1] = -1;
    return 0;
}

ssize_t libunwind_read(int fd, void *out, size_t size)
{
    (void)fd;
    (void)out;
    (void)size;
    errno = EAGAIN;
    return -1;
}

/* From 1.8 on, libunwind also maps its memory pools by this, and takes -errno for a failure. */
long libunwind_syscall(long number, long first, long second, long third, long fourth, long fifth,
                       long sixth)
{
    if (number == SYS_write) {
        return peek_is_readable((uint64_t)second) ? 1 : -1;
    }
    return cpu_raw_syscall(number, (const long[6]){first, second, third, fourth, fifth, sixth});
}

/* Before 1.8, libunwind asks this first, which some filters kill on. The test above is enough by
 * itself. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __real_mincore(void *start, size_t size, unsigned char *present);

int __wrap_mincore(void *start, size_t size, unsigned char *present)
{
    if (sandbox_allows(USE_MINCORE)) {
        return __real_mincore(start, size, present);
    }
    memset(present, 1, (size + system_page_size() - 1) / system_page_size());
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The profiler lets one thread at a time into libunwind, and a snapshot has one thread. A real lock
 * could be held by a thread that the snapshot lacks. */
int libunwind_pthread_mutex_lock(void *mutex)
{
    (void)mutex;
    return 0;
}

int libunwind_pthread_mutex_unlock(void *mutex)
{
    (void)mutex;
    return 0;
}

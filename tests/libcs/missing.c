/* What the test hosts call and an older C library lacks. They are compiled with the system's
 * headers, so nothing is included here that would declare these in another way.
 */
#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>

long syscall(long number, ...);
void *realloc(void *block, size_t size);

struct figures {
    int values[10];
};

struct wide_figures {
    size_t values[10];
};

struct figures mallinfo(void) __attribute__((weak));

struct wide_figures mallinfo2(void)
{
    struct figures narrow = mallinfo();
    struct wide_figures wide;
    for (size_t i = 0; i < 10; i++) {
        wide.values[i] = (unsigned)narrow.values[i];
    }
    return wide;
}

void explicit_bzero(void *start, size_t size)
{
    for (volatile char *at = start; size > 0; size--) {
        *at++ = 0;
    }
}

#ifdef __GLIBC__
void *reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes = 0;
    return realloc(block, __builtin_mul_overflow(count, size, &bytes) ? (size_t)-1 / 2 : bytes);
}

#endif

int gettid(void)
{
    return (int)syscall(SYS_gettid);
}

int memfd_create(const char *name, unsigned flags)
{
    return (int)syscall(SYS_memfd_create, name, flags);
}

void closefrom(int first)
{
    syscall(SYS_close_range, first, ~0U, 0);
}

const char *strerrorname_np(int cause)
{
    static const char *const names[] = {
        [0] = "0",           [EPERM] = "EPERM",   [ENOENT] = "ENOENT", [EINTR] = "EINTR",
        [EBADF] = "EBADF",   [ECHILD] = "ECHILD", [EAGAIN] = "EAGAIN", [ENOMEM] = "ENOMEM",
        [EACCES] = "EACCES", [EINVAL] = "EINVAL"};
    return cause <= EINVAL && names[cause] != NULL ? names[cause] : "another";
}

/* std::__throw_bad_array_new_length(), which came with GCC 11. */
void _ZSt28__throw_bad_array_new_lengthv(void) /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
{
    __builtin_trap();
}

/* Functions that older glibcs lack, although the headers of newer ones name them, or get wrong.
 * They are not exported: they serve the agent and its private libraries.
 */
#include <stdarg.h>
#include <sys/syscall.h>

/* Declared here, since each version's headers do it in another way. */
long syscall(long number, ...);

enum {
    CURRENT_FOLDER = -100,     /* AT_FDCWD */
    LINK_ITSELF = 0x100,       /* AT_SYMLINK_NOFOLLOW */
    DESCRIPTOR_ITSELF = 0x1000 /* AT_EMPTY_PATH */
};

int fstatat(int folder, const char *path, void *out, int flags)
{
    return (int)syscall(SYS_newfstatat, folder, path, out, flags);
}

int stat(const char *path, void *out)
{
    return fstatat(CURRENT_FOLDER, path, out, 0);
}

int lstat(const char *path, void *out)
{
    return fstatat(CURRENT_FOLDER, path, out, LINK_ITSELF);
}

int fstat(int fd, void *out)
{
    return fstatat(fd < 0 ? -1 : fd, "", out, DESCRIPTOR_ITSELF);
}

int fstatat64(int folder, const char *path, void *out, int flags) __attribute__((alias("fstatat")));
int stat64(const char *path, void *out) __attribute__((alias("stat")));
int lstat64(const char *path, void *out) __attribute__((alias("lstat")));
int fstat64(int fd, void *out) __attribute__((alias("fstat")));

int fcntl64(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    return (int)syscall(SYS_fcntl, fd, command, argument);
}

/* Before 2.25, glibc's getpid() answers from a cache, which is stale in a child of a raw clone. */
int getpid(void)
{
    return (int)syscall(SYS_getpid);
}

/* From 2.38 on, the headers call these by new names, under which they also read binary numbers. */
long strtol(const char *text, char **end, int base);
unsigned long strtoul(const char *text, char **end, int base);

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __isoc99_vsscanf(const char *text, const char *format, va_list rest);

long __isoc23_strtol(const char *text, char **end, int base)
{
    return strtol(text, end, base);
}

unsigned long __isoc23_strtoul(const char *text, char **end, int base)
{
    return strtoul(text, end, base);
}

long long __isoc23_strtoll(const char *text, char **end, int base)
{
    return strtol(text, end, base);
}

unsigned long long __isoc23_strtoull(const char *text, char **end, int base)
{
    return strtoul(text, end, base);
}

int __isoc23_sscanf(const char *text, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    int count = __isoc99_vsscanf(text, format, rest);
    va_end(rest);
    return count;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

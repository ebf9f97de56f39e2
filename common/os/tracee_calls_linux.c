#include "common/os/tracee_calls.h"

#include <fcntl.h>
#include <linux/stat.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "common/array.h"
#include "common/text.h"

/* Older headers lack these. The numbers are the same on all architectures. */
enum {
    NR_EPOLL_PWAIT2 = 441,
    NR_FUTEX_WAITV = 449,
    NR_FUTEX_WAIT = 455,
    OPEN_THREAD = O_EXCL,      /* PIDFD_THREAD */
    CACHED_ATTRIBUTES = 0x4000 /* AT_STATX_DONT_SYNC */
};

/* clang-format off */
static const long waits[] = {
    SYS_futex, NR_FUTEX_WAITV, NR_FUTEX_WAIT, SYS_nanosleep, SYS_clock_nanosleep,
    SYS_restart_syscall, SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, NR_EPOLL_PWAIT2,
    SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_wait4, SYS_waitid, SYS_accept, SYS_accept4,
    SYS_semop, SYS_semtimedop, SYS_msgrcv, SYS_msgsnd, SYS_mq_timedreceive, SYS_mq_timedsend,
};
/* For a lock, or for the other end of a FIFO. They may also sleep for a disk. */
static const long file_waits[] = {SYS_flock, SYS_fcntl, SYS_openat};
/* -1 is a page fault. */
static const long memory_work[] = {
    -1, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_brk, SYS_exit,
};
static const long work[] = {
    SYS_msync, SYS_mlock, SYS_clone, SYS_clone3, SYS_fsync, SYS_fdatasync, SYS_fstat,
    SYS_newfstatat, SYS_getdents64, SYS_unlinkat, SYS_ftruncate,
};
static const long file_transfers[] = {
    SYS_write, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
};

#define NAMED(name) {SYS_##name, #name}
static const struct {
    long number;
    const char *name;
} names[] = {
    NAMED(read), NAMED(readv), NAMED(recvfrom), NAMED(recvmsg), NAMED(recvmmsg), NAMED(write),
    NAMED(writev), NAMED(sendto), NAMED(sendmsg), NAMED(sendmmsg), NAMED(sendfile), NAMED(splice),
    NAMED(vmsplice), NAMED(tee), NAMED(connect), NAMED(ioctl), NAMED(io_getevents),
    NAMED(io_pgetevents), NAMED(io_uring_enter), NAMED(close), NAMED(getrandom),
};
/* clang-format on */

const char *tracee_call_name(long number)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].number == number) {
            return names[i].name;
        }
    }
    return NULL;
}

static bool is_among(long number, const long *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] == number) {
            return true;
        }
    }
    return false;
}

static enum call_kind restarts_if(bool condition)
{
    return condition ? CALL_RESTARTS : CALL_MAY_CHANGE;
}

struct descriptor {
    int number;
    char link[64]; /* its name in /proc */
    struct statx file;
};

/* Not stat(), which would ask the server of a network file system, and that may hang. */
static bool describe(int folder, const char *path, struct statx *file)
{
    long flags = CACHED_ATTRIBUTES | (path[0] == '\0' ? AT_EMPTY_PATH : 0);
    return cpu_raw_syscall(SYS_statx, (const long[6]){folder, (long)path, flags,
                                                      STATX_TYPE | STATX_INO, (long)file}) == 0;
}

static struct descriptor find_descriptor(const struct blocked_call *call,
                                         const struct descriptor_access *access)
{
    struct descriptor found = {.number = (int)call->arguments[0]};
    snprintf(found.link, sizeof found.link, "/proc/%d/task/%d/fd/%d", call->pid, call->tid,
             found.number);
    if (access->may_ask) {
        describe(AT_FDCWD, found.link, &found.file);
    }
    return found;
}

/* A read of one of these sleeps only while it has nothing. */
static bool is_pipe_or_event(const struct descriptor *descriptor)
{
    static const char *const prefixes[] = {"pipe:", "anon_inode:[eventfd]", "anon_inode:[timerfd]",
                                           "anon_inode:[signalfd]", "anon_inode:inotify"};
    char name[32] = {0};
    bool is_named = readlink(descriptor->link, name, sizeof name - 1) > 0;
    for (size_t i = 0; is_named && i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(name, prefixes[i])) {
            return true;
        }
    }
    return S_ISFIFO(descriptor->file.stx_mode);
}

/* By the kernel's Documentation/admin-guide/devices.txt. Other devices may act on a close(). */
static bool is_terminal(const struct statx *file)
{
    static const long majors[] = {4, 5, 136, 166, 188, 204, 229};
    return S_ISCHR(file->stx_mode) && is_among(file->stx_rdev_major, majors, COUNT_OF(majors));
}

static bool is_same_file(int fd, const struct statx *file)
{
    struct statx ours = {0};
    return describe(fd, "", &ours) && ours.stx_ino == file->stx_ino &&
           ours.stx_dev_major == file->stx_dev_major && ours.stx_dev_minor == file->stx_dev_minor;
}

static int copy_descriptor(int number, const struct descriptor_access *access)
{
    long task = cpu_raw_syscall(SYS_pidfd_open, (const long[6]){access->tid, OPEN_THREAD});
    if (task < 0) {
        task = cpu_raw_syscall(SYS_pidfd_open, (const long[6]){access->pid});
    }
    if (task < 0) {
        return -1;
    }
    long copy = cpu_raw_syscall(SYS_pidfd_getfd, (const long[6]){task, number});
    close((int)task);
    return (int)copy;
}

static bool wakes_for_one_byte(int fd, const struct statx *file)
{
    if (S_ISSOCK(file->stx_mode)) {
        int least = 0;
        socklen_t size = sizeof least;
        return getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &least, &size) == 0 && least <= 1;
    }
    struct termios mode = {0};
    return ioctl(fd, TCGETS, &mode) == 0 && ((mode.c_lflag & ICANON) != 0 || mode.c_cc[VMIN] <= 1);
}

static bool has_no_minimum(const struct descriptor *descriptor,
                           const struct descriptor_access *access)
{
    const struct statx *file = &descriptor->file;
    /* Where we share the host's table, closing a copy would drop its POSIX locks on the file. */
    if (is_same_file(descriptor->number, file)) {
        return wakes_for_one_byte(descriptor->number, file);
    }
    bool may_copy = access->may_copy_sockets || !S_ISSOCK(file->stx_mode);
    int copy = may_copy ? copy_descriptor(descriptor->number, access) : -1;
    if (copy < 0) {
        return false;
    }
    bool has_none = is_same_file(copy, file) && wakes_for_one_byte(copy, file);
    close(copy);
    return has_none;
}

static enum call_kind judge_file_wait(const struct blocked_call *call)
{
    return tracee_read_state(call->pid, call->tid) == 'D' ? CALL_WORKS : CALL_RESTARTS;
}

static enum call_kind judge_read(const struct blocked_call *call, bool is_one_byte, uint64_t flags,
                                 const struct descriptor_access *access)
{
    if (is_one_byte) {
        return judge_file_wait(call);
    }
    if ((flags & MSG_WAITALL) != 0) {
        return CALL_MAY_CHANGE;
    }
    struct descriptor descriptor = find_descriptor(call, access);
    if (S_ISSOCK(descriptor.file.stx_mode) || is_terminal(&descriptor.file)) {
        return restarts_if(has_no_minimum(&descriptor, access));
    }
    if (is_pipe_or_event(&descriptor)) {
        return CALL_RESTARTS;
    }
    return S_ISREG(descriptor.file.stx_mode) ? CALL_WORKS : CALL_MAY_CHANGE;
}

static enum call_kind judge_by_number(const struct blocked_call *call,
                                      const struct descriptor_access *access)
{
    if (is_among(call->number, waits, COUNT_OF(waits)) || tracee_is_own_wait(call->number)) {
        return CALL_RESTARTS;
    }
    if (is_among(call->number, file_waits, COUNT_OF(file_waits))) {
        return judge_file_wait(call);
    }
    if (is_among(call->number, file_transfers, COUNT_OF(file_transfers))) {
        return S_ISREG(find_descriptor(call, access).file.stx_mode) ? CALL_WORKS : CALL_MAY_CHANGE;
    }
    if (is_among(call->number, memory_work, COUNT_OF(memory_work))) {
        return CALL_MAPS;
    }
    return is_among(call->number, work, COUNT_OF(work)) ? CALL_WORKS : CALL_MAY_CHANGE;
}

enum call_kind tracee_judge_call(const struct blocked_call *call,
                                 const struct descriptor_access *access)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_read:
        return judge_read(call, arguments[2] == 1, 0, access);
    case SYS_readv:
        return judge_read(call, false, 0, access);
    case SYS_recvfrom:
        return judge_read(call, arguments[2] == 1, arguments[3], access);
    case SYS_recvmsg:
        return judge_read(call, false, arguments[2], access);
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return restarts_if(arguments[1] <= 1);
    case SYS_io_uring_enter:
        /* One that has submitted anything returns that count, and hides the interruption. */
        return restarts_if((uint32_t)arguments[1] == 0 && (uint32_t)arguments[2] <= 1);
    default:
        return judge_by_number(call, access);
    }
}

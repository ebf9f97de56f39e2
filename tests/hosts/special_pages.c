/* Keeps memory that fork() treats in a special way. Each line is a step and a number, and is
 * answered with a number. A step that the kernel refuses ends the host with status 93.
 */
#include <fcntl.h>
#include <grp.h>
#include <linux/userfaultfd.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/hosts/host.h"

#define MIB (1L << 20)
#define HUGE_BYTES (2 * MIB)

static char *area;
static long area_bytes;
static int file = -1;
static void *volatile wiped_block;

static long must(bool succeeded)
{
    if (!succeeded) {
        perror("special_pages");
        _exit(93);
    }
    return 0;
}

static long map(long bytes, int flags)
{
    area_bytes = bytes;
    area = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    return must(area != MAP_FAILED);
}

static long map_private(long mib)
{
    return map(mib * MIB, MAP_PRIVATE | MAP_ANONYMOUS);
}

static long map_huge(long mib)
{
    map_private(mib + 2);
    area += -(uintptr_t)area % HUGE_BYTES;
    area_bytes = mib * MIB;
    return must(madvise(area, (size_t)area_bytes, MADV_HUGEPAGE) == 0);
}

/* Half a huge page is given back, so that to collapse it would make the host grow. */
static long punch(long mib)
{
    return must(madvise(area + mib * MIB, MIB, MADV_DONTNEED) == 0);
}

static long count_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
}

/* Writes to a page in each `kib`, and answers with the page faults that this took. */
static long touch(long kib)
{
    long before = count_faults();
    for (long at = 0; at < area_bytes; at += kib * 1024) {
        ((volatile char *)area)[at + 64] = 1;
    }
    return count_faults() - before;
}

static long lock(long kib)
{
    return must(mlock(area, (size_t)kib * 1024) == 0);
}

static long lock_all(long flags)
{
    return must(mlockall((int)flags) == 0);
}

static long wipe(long is_read_only)
{
    must(madvise(area, (size_t)area_bytes, MADV_WIPEONFORK) == 0);
    return must(!is_read_only || mprotect(area, (size_t)area_bytes, PROT_READ) == 0);
}

/* The area is then the whole pages of a heap block. */
static long allocate(long kib)
{
    long page = getpagesize();
    wiped_block = calloc(1, (size_t)(kib * 1024 + page));
    area = (char *)wiped_block + -(uintptr_t)wiped_block % (uintptr_t)page;
    area_bytes = kib * 1024;
    return 0;
}

static long map_shared(long mib)
{
    char path[64];
    snprintf(path, sizeof path, "/dev/shm/hpcmd-test-%d", getpid());
    file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    must(file >= 0 && unlink(path) == 0 && ftruncate(file, mib * MIB) == 0);
    return map(mib * MIB, MAP_SHARED);
}

static long map_nameless(long mib)
{
    file = (int)syscall(SYS_memfd_create, "table", 0);
    must(file >= 0 && ftruncate(file, mib * MIB) == 0);
    return map(mib * MIB, MAP_SHARED);
}

static long count_file_bytes(long unused)
{
    (void)unused;
    struct stat status;
    must(fstat(file, &status) == 0);
    return status.st_blocks * 512;
}

/* Makes the area the only holder of `count` blocks, spread evenly. */
static long hold(long count)
{
    for (long i = 0; i < count; i++) {
        *(void **)(area + i * (area_bytes / count / 8 * 8)) = calloc(1, 1000);
    }
    return count;
}

static long forget(long unused)
{
    (void)unused;
    area = NULL;
    wiped_block = NULL;
    return 0;
}

static long drop_root(long id)
{
    return must(setgroups(0, NULL) == 0 && setgid((gid_t)id) == 0 && setuid((uid_t)id) == 0);
}

/* Nobody reads the descriptor, so a fork waits until it is closed. */
static long block_forks(long is_on)
{
    static int watcher;
    if (!is_on) {
        return close(watcher);
    }
    map_private(1);
    watcher = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    struct uffdio_api api = {.api = UFFD_API, .features = UFFD_FEATURE_EVENT_FORK};
    struct uffdio_register range = {.range = {(uintptr_t)area, MIB},
                                    .mode = UFFDIO_REGISTER_MODE_MISSING};
    return must(ioctl(watcher, UFFDIO_API, &api) == 0 &&
                ioctl(watcher, UFFDIO_REGISTER, &range) == 0);
}

/* So much that a dump with contents cannot fit into the pipes, and keeps its snapshot. */
static long fill(long mib)
{
    for (long i = 0; i < mib * 32; i++) {
        host_keep(memset(host_keep(malloc(32768)), 'x', 32768));
    }
    return 0;
}

static long forbid_huge(long mib)
{
    return must(madvise(area, (size_t)(mib * MIB), MADV_NOHUGEPAGE) == 0);
}

static const struct {
    const char *name;
    long (*run)(long number);
} steps[] = {
    {"private", map_private},
    {"huge", map_huge},
    {"forbid_huge", forbid_huge},
    {"punch", punch},
    {"touch", touch},
    {"lock", lock},
    {"lock_all", lock_all},
    {"wipe", wipe},
    {"allocate", allocate},
    {"shared", map_shared},
    {"nameless", map_nameless},
    {"file_bytes", count_file_bytes},
    {"hold", hold},
    {"forget", forget},
    {"drop_root", drop_root},
    {"block_forks", block_forks},
    {"fill", fill},
};

__attribute__((noinline)) static void clear_stack(void)
{
    char used[16384];
    host_keep(memset(host_keep(used), 0, sizeof used));
}

int main(void)
{
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        size_t length = strcspn(line, " ");
        size_t i = 0;
        while (strncmp(steps[i].name, line, length) != 0 || steps[i].name[length] != '\0') {
            must(++i < sizeof steps / sizeof steps[0]);
        }
        long answer = steps[i].run(strtol(line + length, NULL, 10));
        clear_stack();
        host_say("%ld", answer);
    }
    return 0;
}

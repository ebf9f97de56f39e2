#include "cli/symbols/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/client/process.h"

enum {
    MAX_MEBIBYTES = 64,
    CLOCK_SLACK_SECONDS = 2
};

/* A link would lead out of the process's root and into ours. O_PATH opens no device or pipe. */
static int open_handle(const struct process *process, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/root/tmp", process->pid, process->live_tid);
    int folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) {
        return -1;
    }
    int handle = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    close(folder);
    return handle;
}

static time_t start_of(const struct process *process)
{
    struct timespec uptime = {0};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return time(NULL) - uptime.tv_sec +
           (time_t)(process->start_time / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* Returns why the file cannot be trusted, or NULL if it can. */
static const char *find_objection(const struct process *process, const struct stat *file)
{
    if (!S_ISREG(file->st_mode) || file->st_nlink != 1) {
        return "it is a link, or no regular file";
    }
    if (file->st_uid != process->uid && file->st_uid != 0) {
        return "it belongs to another user";
    }
    if (file->st_mtime + CLOCK_SLACK_SECONDS < start_of(process)) {
        return "it is older than the process";
    }
    return NULL;
}

/* Of a large file it takes the end, which has the newest code. */
static bool read_end(struct perf_map *map, int handle, uint64_t size)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    size_t wanted = min_u64(size, (uint64_t)MAX_MEBIBYTES << 20);
    char *room = buffer_reserve(&map->text, wanted);
    ssize_t got = room != NULL ? pread(fd, room, wanted, (off_t)(size - wanted)) : 0;
    close(fd);
    if (got > 0) {
        buffer_commit(&map->text, (size_t)got);
    }
    if (got > 0 && wanted < size) {
        room[0] = '\0'; /* the first line may be cut */
    }
    return got >= 0;
}

void perf_map_load(struct perf_map *map, pid_t pid)
{
    struct process process;
    struct error ignored;
    if (!process_find(pid, &process, &ignored)) {
        return;
    }
    char name[32];
    snprintf(name, sizeof name, "perf-%d.map", process.inner_pid);
    int handle = open_handle(&process, name);
    if (handle < 0) {
        return;
    }
    struct stat file = {0};
    fstat(handle, &file);
    const char *objection = find_objection(&process, &file);
    /* The files of /proc and /sys, which may act when they are read, have no blocks. */
    if (objection == NULL && file.st_blocks > 0 && !read_end(map, handle, (uint64_t)file.st_size)) {
        objection = "it cannot be read";
    }
    close(handle);
    if (objection != NULL) {
        snprintf(map->note, sizeof map->note, "generated code is not named from /tmp/%s: %s", name,
                 objection);
    } else if (file.st_size > (off_t)MAX_MEBIBYTES << 20) {
        snprintf(map->note, sizeof map->note,
                 "only the last %d MiB of /tmp/%s were read, so older code may have no name",
                 MAX_MEBIBYTES, name);
    }
}

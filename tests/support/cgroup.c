#include "tests/support/cgroup.h"

#include <stdlib.h>
#include <sys/stat.h>

static char group[1100];

static bool is_version_2(void)
{
    return access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;
}

/* In a container, the mount may show only the container's own part of the tree. */
static void find_own_group(char *path, size_t capacity)
{
    char line[1024];
    FILE *groups = fopen("/proc/self/cgroup", "r");
    while (groups != NULL && fgets(line, sizeof line, groups) != NULL) {
        const char *found = strstr(line, ":memory:");
        if (found != NULL) {
            snprintf(path, capacity, "/sys/fs/cgroup/memory%.*s", (int)strcspn(found + 8, "\n"),
                     found + 8);
        }
    }
    if (groups != NULL) {
        fclose(groups);
    }
    if (access(path, F_OK) != 0) {
        snprintf(path, capacity, "/sys/fs/cgroup%s", is_version_2() ? "" : "/memory");
    }
}

void cgroup_create(void)
{
    char own[1024] = "";
    find_own_group(own, sizeof own);
    snprintf(group, sizeof group, "%s/hpcmd-test-%d", own, getpid());
    if (mkdir(group, 0755) != 0) {
        perror(own);
    }
}

void cgroup_remove(void)
{
    rmdir(group);
}

const char *cgroup_folder(void)
{
    return group;
}

void cgroup_set_limit(uint64_t bytes)
{
    ck_assert_int_eq(shell("echo %llu >%s/%s", (unsigned long long)bytes, group,
                           is_version_2() ? "memory.max" : "memory.limit_in_bytes")
                         .status,
                     0);
}

struct host cgroup_start_host(uint64_t limit_bytes, const char *command)
{
    ck_assert_msg(access(group, W_OK) == 0, "this test needs root and a writable memory cgroup");
    cgroup_set_limit(limit_bytes);
    /* A kernel without swap lacks the file. */
    shell("echo 0 >%s/%s", group, is_version_2() ? "memory.swap.max" : "memory.swappiness");
    return host_start("sh -c 'echo $$ >%s/cgroup.procs && exec env %s'", group, command);
}

struct outcome cgroup_shell(const char *command)
{
    return shell("echo $$ >%s/cgroup.procs && exec %s", group, command);
}

int64_t cgroup_charged_bytes(void)
{
    return atol(
        shell("cat %s/%s", group, is_version_2() ? "memory.current" : "memory.usage_in_bytes").out);
}

int64_t cgroup_oom_kills(void)
{
    const char *count = shell("sed -n 's/^oom_kill //p' %s/%s", group,
                              is_version_2() ? "memory.events" : "memory.oom_control")
                            .out;
    ck_assert_str_ne(count, "");
    return atol(count);
}

/* A host in a real cgroup that the test makes: below its own in version 1, and below the root in
 * version 2, which lets no cgroup with processes in it have limited children. */
#include <stdlib.h>
#include <sys/stat.h>

#include "common/units.h"
#include "tests/support/harness.h"

static char *group;

static bool is_version_2(void)
{
    return access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;
}

static void set_limit(uint64_t bytes)
{
    ck_assert_int_eq(shell("echo %llu >%s/%s", (unsigned long long)bytes, group,
                           is_version_2() ? "memory.max" : "memory.limit_in_bytes")
                         .status,
                     0);
}

static struct host start_limited_host(uint64_t limit_bytes)
{
    ck_assert_msg(access(group, W_OK) == 0, "this test needs root and a writable memory cgroup");
    set_limit(limit_bytes);
    return host_start("sh -c 'echo $$ >%s/cgroup.procs && exec env " PRELOAD HOSTS "figures'",
                      group);
}

START_TEST(native_stats_shows_the_limit_as_it_is_now)
{
    struct host host = start_limited_host(200 * MIB);
    ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "limit_bytes"), 200 * MIB);
    set_limit(64 * MIB);
    ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "limit_bytes"), 64 * MIB);
    host_finish(&host);
}
END_TEST

START_TEST(a_snapshot_is_refused_under_a_tight_limit_unless_forced)
{
    struct host host = start_limited_host(120 * MIB);
    host_ask(&host, "grow 10000 10000");
    struct outcome refusal = hpcmd("%d heap_dump out.hprof --json", host.pid);
    ck_assert_int_eq(refusal.status, 1);
    assert_contains(refusal.out, "\"code\":\"no_memory\"");
    assert_contains(refusal.out, "memory limit");
    assert_contains(refusal.out, "--force");
    ck_assert_str_eq(shell("ls -A").out, "");
    assert_near(figure(ask(host.pid, "heap_dump /dev/null --force"), "blocks"), 10000, 5);
    set_limit(200 * MIB);
    assert_near(figure(ask(host.pid, "heap_dump /dev/null"), "blocks"), 10000, 5);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

/* In a container, the mount may show only the container's own part of the tree. */
static char *own_group(void)
{
    char path[1024] = "";
    char line[1024];
    FILE *groups = fopen("/proc/self/cgroup", "r");
    while (groups != NULL && fgets(line, sizeof line, groups) != NULL) {
        const char *found = strstr(line, ":memory:");
        if (found != NULL) {
            snprintf(path, sizeof path, "/sys/fs/cgroup/memory%.*s", (int)strcspn(found + 8, "\n"),
                     found + 8);
        }
    }
    if (groups != NULL) {
        fclose(groups);
    }
    return strdup(access(path, F_OK) == 0 ? path : "/sys/fs/cgroup/memory");
}

int main(void)
{
    char *own = is_version_2() ? strdup("/sys/fs/cgroup") : own_group();
    if (asprintf(&group, "%s/hpcmd-test-%d", own, getpid()) < 0 || mkdir(group, 0755) != 0) {
        perror(own);
    }
    free(own);
    int status = RUN_TESTS(native_stats_shows_the_limit_as_it_is_now,
                           a_snapshot_is_refused_under_a_tight_limit_unless_forced);
    rmdir(group);
    return status;
}

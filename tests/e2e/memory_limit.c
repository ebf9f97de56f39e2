#include "common/units.h"
#include "tests/support/cgroup.h"

static struct host start_limited_host(uint64_t limit_bytes)
{
    return cgroup_start_host(limit_bytes, PRELOAD HOSTS "figures");
}

START_TEST(native_stats_shows_the_limit_as_it_is_now)
{
    struct host host = start_limited_host(200 * MIB);
    ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "limit_bytes"), 200 * MIB);
    cgroup_set_limit(64 * MIB);
    ck_assert_int_eq(figure(ask(host.pid, "native_stats"), "limit_bytes"), 64 * MIB);
    host_finish(&host);
}
END_TEST

START_TEST(metrics_have_the_limit_whether_or_not_the_cli_sees_the_cgroup)
{
    struct host host = start_limited_host(200 * MIB);
    host_ask(&host, "grow 5000 10000");
    const char *const viewers[] = {"",
                                   "unshare -m sh -c 'umount -l /sys/fs/cgroup && exec \"$@\"' - "};
    for (size_t i = 0; i < 2; i++) {
        json_t *figures =
            parse(shell("%s" HPCMD " %d metrics --json --timeout 20s", viewers[i], host.pid).out);
        ck_assert_int_eq(figure(figures, "limit_bytes"), 200 * MIB);
        assert_near(figure(figures, "limit_used_bytes"), 50000000, 4 * MIB);
    }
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
    cgroup_set_limit(200 * MIB);
    assert_near(figure(ask(host.pid, "heap_dump /dev/null"), "blocks"), 10000, 5);
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

int main(void)
{
    cgroup_create();
    int status = RUN_TESTS(native_stats_shows_the_limit_as_it_is_now,
                           metrics_have_the_limit_whether_or_not_the_cli_sees_the_cgroup,
                           a_snapshot_is_refused_under_a_tight_limit_unless_forced);
    cgroup_remove();
    return status;
}

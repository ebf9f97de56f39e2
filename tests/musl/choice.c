/* Each hpcmd gives a program the agent for its C library, in the build tree and installed. */
#include "common/array.h"
#include "tests/support/attaching.h"

#define ON_MUSL HOSTS "idle"
#define ON_GLIBC "sh -c 'echo ready; read line'"

static void expect_allocator(const char *cli, struct host host, const char *options,
                             const char *name)
{
    struct outcome outcome = shell("%s %d native_stats --json %s", cli, host.pid, options);
    ck_assert_msg(outcome.status == 0, "%s: %s", cli, outcome.out);
    ck_assert_str_eq(json_get_text(json_object_get(parse(outcome.out), "allocator"), "name"), name);
    ck_assert_int_eq(attaching_agent_copies(host.pid), 1);
}

static void check_choice(const char *cli)
{
    expect_allocator(cli, host_start(ON_MUSL), "", "musl");
    expect_allocator(cli, host_start(ON_GLIBC), "", "glibc");
    expect_allocator(cli, host_start("%s run " ON_MUSL, cli), "--no-attach", "musl");
    expect_allocator(cli, host_start("%s run " ON_GLIBC, cli), "--no-attach", "glibc");
}

START_TEST(both_builds_serve_both_libraries)
{
    check_choice(HPCMD);
    check_choice(BUILD_DIR "/../hpcmd");
}

START_TEST(an_installed_tree_serves_both)
{
    struct outcome outcome =
        shell("MAKEFLAGS= make -C " SOURCE_DIR " -o all install TARGET= PREFIX=$PWD/opt");
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    ck_assert_int_eq(access("opt/lib/hpcmd/musl/libhpcmd.so.0", R_OK), 0);
    check_choice("opt/bin/hpcmd");
}

START_TEST(run_follows_the_path_and_a_scripts_interpreter)
{
    ck_assert_int_eq(
        shell("cp " ON_MUSL " . && echo '#! ./idle -x' >script && chmod +x script").status, 0);
    expect_allocator(HPCMD, host_start("PATH=/none::/bin " HPCMD " run script"), "--no-attach",
                     "musl");
}

START_TEST(a_missing_agent_is_named_and_no_other_is_tried)
{
    ck_assert_int_eq(shell("cp " HPCMD " " BUILD_DIR "/../libhpcmd.so.0 .").status, 0);
    attaching_is_refused("./hpcmd", host_start(ON_MUSL).pid, "", "uses musl", "make TARGET=musl");
    struct outcome outcome = shell("./hpcmd run " ON_MUSL);
    ck_assert_int_ne(outcome.status, 0);
    assert_contains(outcome.err, "make TARGET=musl");
}

/* As on Alpine, there is nothing but musl in this root. */
START_TEST(the_cli_needs_no_library_and_lists_musl)
{
    attaching_copy_programs("idle");
    struct outcome outcome = shell(
        "mkdir proc lib && cp /lib/ld-musl-*.so.1 lib && mkfifo in out && exec 3<>in 4<>out && "
        "unshare -pf --mount-proc=proc sh -c 'chroot . /idle <&3 >&4 & read line <&4; "
        "chroot . /hpcmd -l --all --json ; chroot . /hpcmd $! native_stats "
        ">&2'");
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    assert_contains(outcome.out, "\"allocator\":\"musl\"");
    assert_contains(outcome.err, "served by musl");
}

int main(void)
{
    return RUN_TESTS(both_builds_serve_both_libraries, an_installed_tree_serves_both,
                     run_follows_the_path_and_a_scripts_interpreter,
                     a_missing_agent_is_named_and_no_other_is_tried,
                     the_cli_needs_no_library_and_lists_musl);
}

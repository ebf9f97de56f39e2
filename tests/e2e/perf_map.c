/* Generated code is named from perf's map file, which is not trusted. Each host has a /tmp of its
 * own, which is the test's folder "tmp". */
/* also: sanitized */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/support/runtime_frames.h"

#define FLAGS "--perf-basic-prof --interpreted-frames-native-stack"

/* In a pid namespace too, where it is number 1. */
static struct host start_node(const char *flags)
{
    struct host host =
        host_start("unshare -mpf --kill-child sh -c 'mkdir tmp && mount -n --bind tmp /tmp && "
                   "exec node %s -e \"$0\"' \"$(cat " RUNTIME_HOSTS "places.js)\"",
                   flags);
    host.pid = atoi(shell("cat /proc/%d/task/%d/children", host.pid, host.pid).out);
    ask(host.pid, "profile_start --interval 16k");
    ck_assert_str_eq(host_ask(&host, "grow"), "ok");
    return host;
}

static const json_t *first_site(const json_t *dump)
{
    return json_array_get(json_object_get(dump, "sites"), 0);
}

START_TEST(nodes_functions_are_named_from_the_file_in_its_own_namespaces)
{
    struct host host = start_node(FLAGS);
    ck_assert_int_eq(shell("test -s tmp/perf-1.map").status, 0);
    const char *report = hpcmd("%d profile_dump --top 1", host.pid).out;
    assert_contains(report, "remember [eval]:4");
    assert_contains(report, "handleRequest [eval]:8");
    const json_t *site = first_site(ask(host.pid, "profile_dump --top 1"));
    size_t generated = 0;
    for (size_t i = 0; i < json_array_size(json_object_get(site, "frames")); i++) {
        generated += json_get_flag(json_array_get(json_object_get(site, "frames"), i), "generated");
    }
    ck_assert_uint_ge(generated, 2);
    ck_assert_msg(strstr(report, "--perf-basic-prof") == NULL, "%s", report);
}

static uint64_t find_unnamed(const json_t *site)
{
    size_t i = 0;
    const json_t *frame = NULL;
    json_array_foreach (json_object_get(site, "frames"), i, frame) {
        if (json_object_get(frame, "module") == NULL) {
            return json_get_address(frame, "address");
        }
    }
    ck_abort_msg("all is in modules: %s", runtime_names(site));
}

static void assert_refused(pid_t pid, const char *making, const char *reason)
{
    ck_assert_int_eq(shell("cd tmp && rm -f perf-1.map && %s", making).status, 0);
    const json_t *dump = ask(pid, "profile_dump --top 1");
    assert_contains(notes_of(dump), reason);
    ck_assert_msg(strstr(runtime_names(first_site(dump)), "newer") == NULL, "%s", making);
}

START_TEST(without_the_file_the_flags_are_advised_and_a_doubtful_one_is_not_read)
{
    struct host host = start_node("--interpreted-frames-native-stack");
    const json_t *dump = ask(host.pid, "profile_dump --top 1");
    assert_contains(notes_of(dump), "start node with " FLAGS);
    uint64_t address = find_unnamed(first_site(dump));
    FILE *file = fopen("tmp/good", "w");
    fprintf(file,
            "%" PRIx64 " 1 older\nnonsense\n\n-1 -1 negative\n0 ffffffffffffffffff all\n"
            "0x%" PRIX64 "  0x2  newer \033[2J\xff\r\n%" PRIx64 " 1 \n%" PRIx64 " 1 unfinished",
            address, address - 1, address, address);
    fclose(file);
    shell("cp tmp/good tmp/perf-1.map");
    assert_contains(runtime_names(first_site(ask(host.pid, "profile_dump --top 1"))),
                    ";newer \\x1b[2J\\xff;");
    assert_refused(host.pid, "ln -s $PWD/good perf-1.map", "it is a link");
    assert_refused(host.pid, "ln good perf-1.map", "it is a link");
    assert_refused(host.pid, "mkfifo perf-1.map", "no regular file");
    assert_refused(host.pid, "cp good perf-1.map && chown 4321 perf-1.map", "another user");
    assert_refused(host.pid, "cp good perf-1.map && touch -d yesterday perf-1.map", "older than");
    assert_refused(host.pid, "cp good perf-1.map && truncate -s 100G perf-1.map", "last 64 MiB");
}

int main(void)
{
    return RUN_TESTS(nodes_functions_are_named_from_the_file_in_its_own_namespaces,
                     without_the_file_the_flags_are_advised_and_a_doubtful_one_is_not_read);
}

/* also: sanitized */
#include <stdlib.h>

#include "common/text.h"
#include "tests/support/results.h"

#define SOURCE SOURCE_DIR "/tests/hosts/call_chains.c"
#define SLEEPER "rest inner_inline outer_inline sleeper "
#define SPLIT "objcopy --only-keep-debug program program.debug && strip program"

static void run(const char *command)
{
    struct outcome outcome = shell("%s", command);
    ck_assert_msg(outcome.status == 0, "%s: %s", command, outcome.err);
}

static void compile(const char *compiler)
{
    run(text("%s -g -fomit-frame-pointer -D_GNU_SOURCE -pthread -I" SOURCE_DIR " " SOURCE
             " -o program",
             compiler));
}

static json_t *threads_at_rest(pid_t pid)
{
    eventually(shell("grep -h ^State /proc/%d/task/*/status | grep -qv sleeping", pid).status != 0);
    return ask(pid, "threads");
}

/* The functions outside libc, innermost first; "?" for one without a name. */
static const char *chain_of(const json_t *result, const char *thread)
{
    const char *chain = "";
    size_t i = 0;
    json_t *frame = NULL;
    json_array_foreach (json_object_get(named(result, "threads", thread), "frames"), i, frame) {
        const char *function = json_get_text(frame, "function");
        const char *module = json_get_text(frame, "module");
        if (strstr(module, "/libc.so") == NULL && strstr(module, "vdso") == NULL) {
            chain = text("%s%.*s ", chain, function[0] != '\0' ? (int)strcspn(function, ".") : 1,
                         function[0] != '\0' ? function : "?");
        }
    }
    return chain;
}

static json_t *check_line(const json_t *result, const char *thread, const char *function)
{
    json_t *frame = find_entry(named(result, "threads", thread), "frames", "function", function);
    ck_assert_msg(frame != NULL, "no %s in %s", function, chain_of(result, thread));
    ck_assert_str_eq(text_base_name(json_get_text(frame, "file")), "call_chains.c");
    ck_assert_int_eq(figure(frame, "line"),
                     atoi(shell("grep -n '/. in %s ./' " SOURCE, function).out));
    return frame;
}

static void check_stacks(pid_t pid)
{
    json_t *result = threads_at_rest(pid);
    ck_assert_str_eq(chain_of(result, "sleeper"), SLEEPER);
    ck_assert_str_eq(chain_of(result, "signalled"), "rest on_signal crash signalled ");
    ck_assert(json_get_flag(named(result, "threads", "sleeper"), "complete"));
    ck_assert(json_get_flag(named(result, "threads", "signalled"), "complete"));
    ck_assert(json_get_flag(check_line(result, "sleeper", "inner_inline"), "inlined"));
    ck_assert(json_get_flag(check_line(result, "sleeper", "outer_inline"), "inlined"));
    ck_assert(!json_get_flag(check_line(result, "sleeper", "sleeper"), "inlined"));
    /* It faults in its first instruction, where one byte less is another function. */
    check_line(result, "signalled", "crash");
}

START_TEST(every_thread_but_the_agents_has_its_id_name_and_state)
{
    struct host host = host_start(HOSTS "call_chains");
    threads_at_rest(host.pid);
    host_ask(&host, "spin");
    json_t *result = ask(host.pid, "threads");
    ck_assert_int_eq(json_array_size(json_object_get(result, "threads")), 6);
    ck_assert_int_eq(figure(named(result, "threads", "call_chains"), "tid"), host.pid);
    assert_contains(chain_of(result, "call_chains"), "main _start ");
    json_t *spinner = named(result, "threads", "spinner");
    ck_assert_str_eq(shell("cat /proc/%d/task/%ld/comm", host.pid, figure(spinner, "tid")).out,
                     "spinner\n");
    ck_assert_str_eq(json_get_text(spinner, "state"), "running");
    ck_assert_str_eq(chain_of(result, "spinner"), "spin spinner ");
    ck_assert_str_eq(json_get_text(named(result, "threads", "sleeper"), "state"), "sleeping");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(a_name_that_is_not_text_stays_one_harmless_line)
{
    struct host host = host_start(HOSTS "call_chains");
    threads_at_rest(host.pid);
    ck_assert_int_eq(hpcmd("%d threads >screen", host.pid).status, 0);
    run("iconv -f UTF-8 -t UTF-8 screen && ! grep -q '[[:cntrl:]]' screen");
    run("grep '^\"a) R .*2J.*\" tid [0-9]*, sleeping$' screen");
}
END_TEST

START_TEST(a_stack_that_is_too_deep_says_that_it_is_cut)
{
    json_t *result = threads_at_rest(host_start(HOSTS "call_chains").pid);
    ck_assert(!json_get_flag(named(result, "threads", "diver"), "complete"));
    assert_contains(chain_of(result, "diver"), "rest descend descend ");
    assert_contains(shown(json_object_get(result, "notes")), "1 of the stacks");
}
END_TEST

START_TEST(optimized_stacks_are_whole_with_gcc_and_clang)
{
    static const char *const compilers[] = {"gcc -O2", "clang -O2", "gcc -O2 -gdwarf-4 -gz -no-pie",
                                            "gcc -O2 -flto"};
    for (size_t i = 0; i < 4; i++) {
        compile(compilers[i]);
        struct host host = host_start("./program");
        check_stacks(host.pid);
        host_finish(&host);
    }
}
END_TEST

START_TEST(a_stripped_program_has_offsets_that_addr2line_resolves)
{
    run("strip -o program " HOSTS "call_chains");
    json_t *result = threads_at_rest(host_start("./program").pid);
    ck_assert_str_eq(chain_of(result, "sleeper"), "? ? ");
    json_t *frame = find_entry(named(result, "threads", "sleeper"), "frames", "module",
                               text("%s/program", getcwd(NULL, 0)));
    assert_contains(
        shell("addr2line -fe " HOSTS "call_chains %s", json_get_text(frame, "offset")).out,
        "rest\n");
    assert_contains(shell("readelf -n program").out,
                    text("ID: %s\n", json_get_text(frame, "build_id")));
}
END_TEST

START_TEST(a_debuglink_is_followed_but_not_to_another_build)
{
    static const char *const linkers[] = {"--build-id", "--build-id=none"};
    for (size_t i = 0; i < 2; i++) {
        compile(text("gcc -O2 -Wl,%s", linkers[i]));
        run(SPLIT " && objcopy --add-gnu-debuglink=program.debug program && mv program served");
        struct host host = host_start("./served");
        check_stacks(host.pid);
        run("mkdir -p .debug && mv program.debug .debug");
        check_stacks(host.pid);
        compile(text("gcc -O0 -Wl,%s", linkers[i]));
        run(SPLIT " && mv program.debug .debug");
        ck_assert_str_eq(chain_of(ask(host.pid, "threads"), "sleeper"), "? ? ");
        host_finish(&host);
    }
}
END_TEST

/* Both files are only in the host's mount namespace; outside, another program has its path. */
START_TEST(a_containers_own_program_and_debug_file_are_found_by_build_id)
{
    ck_assert_msg(geteuid() == 0, "this test needs root");
    compile("gcc -O2 -Wl,--build-id=0xab12cd34ef567890");
    run(SPLIT " && mkdir -p app /usr/lib/debug && cp " HOSTS "idle app/program");
    struct host host = host_start(
        "unshare -m sh -ec 'mount -t tmpfs none app; mount -t tmpfs none /usr/lib/debug; "
        "mkdir -p /usr/lib/debug/.build-id/ab; mv program app; "
        "mv program.debug /usr/lib/debug/.build-id/ab/12cd34ef567890.debug; exec app/program'");
    check_stacks(host.pid);
}
END_TEST

START_TEST(a_program_that_was_replaced_or_deleted_keeps_its_names)
{
    static const char *const linkers[] = {"--build-id", "--build-id=none"};
    for (size_t i = 0; i < 2; i++) {
        compile(text("gcc -O2 -Wl,%s", linkers[i]));
        struct host host = host_start("./program");
        run("rm program");
        check_stacks(host.pid);
        compile(text("gcc -O0 -Wl,%s", linkers[i]));
        check_stacks(host.pid);
        host_finish(&host);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(every_thread_but_the_agents_has_its_id_name_and_state,
                     a_name_that_is_not_text_stays_one_harmless_line,
                     a_stack_that_is_too_deep_says_that_it_is_cut,
                     optimized_stacks_are_whole_with_gcc_and_clang,
                     a_stripped_program_has_offsets_that_addr2line_resolves,
                     a_debuglink_is_followed_but_not_to_another_build,
                     a_containers_own_program_and_debug_file_are_found_by_build_id,
                     a_program_that_was_replaced_or_deleted_keeps_its_names);
}

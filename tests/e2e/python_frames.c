/* Python's frames in profiles and in `threads` are those of the interpreter's own traceback. The
 * argument is a python other than Debian's.
 */
#include <sys/syscall.h>

#include "common/array.h"
#include "common/text.h"
#include "tests/support/cores.h"
#include "tests/support/profiling.h"
#include "tests/support/runtime_frames.h"

static const char *python = "/usr/bin/python3";

static struct host start(const char *options)
{
    struct host host = host_start("%s -B " RUNTIME_HOSTS "places.py", python);
    if (options != NULL) {
        ask(host.pid, "profile_start %s", options);
    }
    return host;
}

static void check_step(const char *step)
{
    struct host host = start("--interval 0");
    const json_t *truths = runtime_step(&host, step);
    runtime_assert_sites(runtime_dump(host.pid), truths, "");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(each_kind_of_call_has_the_interpreters_own_traceback)
{
    check_step("calls");
}

START_TEST(code_that_is_gone_keeps_its_name_and_gives_it_to_no_other)
{
    check_step("short_lived");
}

START_TEST(a_thread_that_released_the_gil_has_its_frames)
{
    check_step("without_gil");
}

START_TEST(native_frames_lie_between_pythons_where_they_belong)
{
    struct host host = start("--interval 0");
    const json_t *truths = runtime_step(&host, "called_back");
    const json_t *dump = runtime_dump(host.pid);
    runtime_assert_sites(dump, truths, "");
    const char *rest = runtime_names(profiling_site(dump, "malloc", runtime_number(truths, 0)));
    ck_assert_msg(strstr(rest, "_PyEval_EvalFrameDefault") == NULL, "%s", rest);
    const char *order[] = {"take;",       "compare;", "qsort", "ffi_call", "called_back;<module>;",
                           "Py_BytesMain"};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        assert_contains(rest, order[i]);
        rest = strstr(rest, order[i]);
    }
}

START_TEST(a_deep_stack_keeps_its_innermost_frames_and_says_that_it_is_cut)
{
    struct host host = start("--interval 0");
    const json_t *truths = runtime_step(&host, "deep");
    const json_t *site = profiling_site(runtime_dump(host.pid), "malloc", 74001);
    const char *trace = runtime_trace(site, "");
    ck_assert_uint_gt(strlen(trace), strlen(runtime_truth(truths, 0)) / 3);
    ck_assert(text_starts_with(runtime_truth(truths, 0), trace));
    ck_assert(!json_get_flag(site, "complete"));
}

START_TEST(frame_pointers_that_lead_nowhere_still_give_pythons_frames)
{
    struct host host = start("--interval 0 --frame-pointers");
    const json_t *truths = runtime_step(&host, "called_back");
    ck_assert_str_eq(runtime_trace(profiling_site(runtime_dump(host.pid), "malloc", 73001), ""),
                     runtime_truth(truths, 0));
}

START_TEST(a_pointer_that_leads_nowhere_ends_the_stack_and_not_the_host)
{
    struct host host = start("--interval 0");
    ck_assert_uint_ge(json_array_size(runtime_step(&host, "damaged")), 18);
    const json_t *dump = runtime_dump(host.pid);
    ck_assert_int_ge(figure(dump, "cut_stack_bytes"), 10 * INT64_C(76000));
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(the_first_site_names_the_line_that_grows_the_arenas_in_every_format)
{
    struct host host = start("");
    const char *truth = runtime_truth(runtime_step(&host, "arenas"), 0);
    const json_t *site = json_array_get(json_object_get(runtime_dump(host.pid), "sites"), 0);
    ck_assert_str_eq(json_get_text(site, "kind"), "mmap");
    ck_assert_int_gt(figure(site, "live_bytes"), 20 << 20);
    assert_contains(runtime_trace(site, ""), truth);
    const char *place = text_base_name(truth);
    place = text("%.*s", (int)strlen(place) - 1, place);
    assert_contains(hpcmd("%d profile_dump --top 1", host.pid).out, text("arenas at %s\n", place));
    assert_contains(hpcmd("%d profile_dump -", host.pid).out, text(";arenas (%s);", place));
    ask(host.pid, "profile_dump page.html");
    assert_contains(shell("grep -o '\"arenas ([^\"]*' page.html").out, place);
    ask(host.pid, "profile_dump heap.pb.gz");
    struct outcome listed = shell("go tool pprof -top -cum -lines heap.pb.gz");
    assert_contains(listed.out, text(" arenas " RUNTIME_HOSTS "%s\n", place));
    assert_contains(listed.out, " <module> ");
}

static void assert_leak(const json_t *result, const char *truth)
{
    const json_t *group = json_array_get(json_object_get(result, "groups"), 0);
    ck_assert_str_eq(runtime_trace(json_array_get(json_object_get(group, "sites"), 0), ""), truth);
}

START_TEST(a_leak_has_its_frames_also_in_a_dump)
{
    struct host host = start("--interval 0");
    const char *truth = runtime_truth(runtime_step(&host, "lose"), 0);
    assert_leak(ask(host.pid, "leaks"), truth);
    ask(host.pid, "heap_dump heap.hprof");
    ck_assert_int_eq(shell("grep -qa 'malloc @ lose (' heap.hprof").status, 0);
    assert_leak(parse(hpcmd("analyze heap.hprof --json").out), truth);
}

static void assert_parked(const json_t *result, const json_t *truths)
{
    size_t i = 0;
    const json_t *thread = NULL;
    json_array_foreach (json_object_get(result, "threads"), i, thread) {
        const char *names = runtime_names(thread);
        ck_assert_msg(json_get_flag(thread, "complete"), "%s", names);
        ck_assert_msg(strstr(names, "_PyEval_EvalFrameDefault") == NULL, "%s", names);
        if (figure(thread, "tid") == runtime_number(truths, 0)) {
            ck_assert_str_eq(runtime_trace(thread, ""), runtime_truth(truths, 0));
            ck_assert_msg(strstr(names, "sleep;<lambda>") == NULL, "%s", names);
        } else {
            assert_contains(runtime_trace(thread, ""), "<module> " RUNTIME_HOSTS "places.py:");
        }
    }
    ck_assert_uint_eq(i, 2);
}

START_TEST(threads_has_them_from_outside_in_a_core_and_from_the_agent)
{
    struct host host = start(NULL);
    const json_t *truths = runtime_step(&host, "parked");
    /* Both are asleep once each waits in a system call that is not for the GIL. */
    eventually(shell("grep -q -e ^running -e '^%d ' /proc/%d/task/*/syscall", SYS_futex, host.pid)
                   .status == 1);
    assert_parked(ask(host.pid, "threads --outside"), truths);
    /* conda-forge's builds have no id by which a core could vouch for their files. */
    assert_parked(core_ask(core_by_gcore(host.pid), "threads --sysroot /"), truths);
    assert_parked(ask(host.pid, "threads"), truths);
    assert_contains(hpcmd("%d threads", host.pid).out, "<module> at places.py:");
}

START_TEST(a_profile_from_the_start_lasts_through_an_exit_with_busy_daemon_threads)
{
    for (int round = 0; round < 3; round++) {
        struct host host = host_start(
            "HPCMD_OPTIONS=profile=0 " PRELOAD "%s -BS " RUNTIME_HOSTS "places.py", python);
        host_ask(&host, "daemons");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

/* The program only pretends to be an interpreter, and a JVM too. */
START_TEST(an_unknown_version_gives_native_frames_and_a_note)
{
    shell("echo 'const long Py_Version = 0x036300f0; long _PyRuntime[1];"
          "void _PyEval_EvalFrameDefault(void) {} void JNI_CreateJavaVM(void) {}' >pretence.c");
    profiling_build("stacking.c", "host", "pretence.c -rdynamic");
    struct host host = host_start(PRELOAD "./host");
    assert_contains(notes_of(ask(host.pid, "profile_start --interval 0")), "Python 3.99 cannot");
    profiling_step(&host, "shapes");
    const json_t *dump = runtime_dump(host.pid);
    assert_contains(notes_of(dump), "Python 3.99 cannot");
    assert_contains(notes_of(dump), "this JVM cannot");
    assert_contains(runtime_names(profiling_site(dump, "malloc", 1003)), "shapes;main;");
    assert_contains(notes_of(ask(host.pid, "threads")), "Python 3.99 cannot");
}

int main(int count, char **arguments)
{
    python = count > 1 ? arguments[1] : python;
    return RUN_TESTS(each_kind_of_call_has_the_interpreters_own_traceback,
                     code_that_is_gone_keeps_its_name_and_gives_it_to_no_other,
                     a_thread_that_released_the_gil_has_its_frames,
                     native_frames_lie_between_pythons_where_they_belong,
                     a_deep_stack_keeps_its_innermost_frames_and_says_that_it_is_cut,
                     frame_pointers_that_lead_nowhere_still_give_pythons_frames,
                     a_pointer_that_leads_nowhere_ends_the_stack_and_not_the_host,
                     the_first_site_names_the_line_that_grows_the_arenas_in_every_format,
                     a_leak_has_its_frames_also_in_a_dump,
                     threads_has_them_from_outside_in_a_core_and_from_the_agent,
                     a_profile_from_the_start_lasts_through_an_exit_with_busy_daemon_threads,
                     an_unknown_version_gives_native_frames_and_a_note);
}

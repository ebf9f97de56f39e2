/* Builds of Python that are not known, and further interpreters. The argument is the folder that
 * mk/conda.mk fills. */
#include "tests/support/python_host.h"

static const char *folder;

static void check_unknown(const char *name, const char *reason)
{
    struct host host = python_start(text("%s/%s/bin/python", folder, name));
    python_run(&host, "plant_sessions(), make_cycles(1000)");
    json_t *histogram = ask(host.pid, "heap_histogram --top 5000");
    ck_assert_str_eq(json_get_text(histogram, "coverage"), "partial");
    assert_contains(notes_of(histogram), reason);
    ck_assert_ptr_null(find_entry(histogram, "types", "name", "str"));
    json_t *leaks = ask(host.pid, "leaks");
    ck_assert_msg(figure(leaks, "leaked_blocks") == 0, "%s", shown(leaks));
}

START_TEST(an_old_version_gives_a_note_and_no_leak)
{
    check_unknown("py3.8", "before 3.9");
}
END_TEST

START_TEST(a_free_threaded_build_gives_a_note_and_no_leak)
{
    check_unknown("free-threaded", "free-threaded");
}
END_TEST

START_TEST(an_interpreter_with_a_heap_of_its_own_is_read_too)
{
    static const char *const versions[][2] = {
        {"3.12", "_xxsubinterpreters"}, {"3.13", "_interpreters"}, {"3.14", "_interpreters"}};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct host host = python_start(text("%s/py%s/bin/python", folder, versions[i][0]));
        python_run(
            &host,
            text("MIXED.extend([m := __import__('%s'), m.create()]), MIXED[0].run_string(MIXED[1], "
                 "'INNER = [complex(n) for n in range(50000)]')",
                 versions[i][1]));
        ck_assert_int_eq(blocks_under(ask(host.pid, "holders"), "__main__.INNER", "complex"),
                         50000);
    }
}
END_TEST

int main(int argc, char **argv)
{
    folder = argc > 1 ? argv[1] : BUILD_DIR "/conda";
    return RUN_TESTS(an_old_version_gives_a_note_and_no_leak,
                     a_free_threaded_build_gives_a_note_and_no_leak,
                     an_interpreter_with_a_heap_of_its_own_is_read_too);
}

/* Python's objects, against the interpreter's own figures. The argument is another interpreter. */
#include "tests/support/cores.h"
#include "tests/support/python_host.h"

#define ALL_TOPS "--top 10000"

static const char *python = "/usr/bin/python3";

static struct host start_filled(const char *variables)
{
    struct host host = python_start(text("%s %s", variables, python));
    python_run(&host, "plant_sessions(), plant_others()");
    return host;
}

/* conda-forge's files have no build id, and are read only if it is said where they are. */
static json_t *ask_core(const struct host *host, const char *command)
{
    return core_ask(core_by_gcore(host->pid), "%s --sysroot /", command);
}

static int64_t count_of(const json_t *histogram, const char *name)
{
    return figure(named(histogram, "types", name), "blocks");
}

static void check_counts(const json_t *histogram, json_t *census)
{
    const char *name = NULL;
    json_t *count = NULL;
    ck_assert_int_ge(json_object_size(census), 12);
    json_object_foreach (census, name, count) {
        ck_assert_msg(count_of(histogram, name) == json_integer_value(count), "%s: %lld, not %lld",
                      name, (long long)count_of(histogram, name), json_integer_value(count));
    }
    ck_assert_int_eq(count_of(histogram, "app.Größe"), 700);
    ck_assert_int_eq(count_of(histogram, "app.Registry.Entry"), 700);
}

START_TEST(the_counts_by_class_are_the_interpreters_own_from_every_source)
{
    struct host host = start_filled("");
    json_t *census = parse(host_ask(&host, "census() and census()"));
    python_run(&host, "0");
    check_counts(ask(host.pid, "heap_histogram --top 5000 --outside"), census);
    check_counts(ask_core(&host, "heap_histogram --top 5000"), census);
    json_t *before = ask(host.pid, "heap_histogram --top 5000");
    check_counts(before, census);
    ck_assert_str_eq(json_get_text(before, "coverage"), "complete");
    /* No collector knows these. */
    python_run(&host,
               "MIXED.extend(f(n) for n in range(1000, 4000) for f in (float, int, hex, bytes))");
    json_t *after = ask(host.pid, "heap_histogram --top 5000");
    const char *const untracked[] = {"float", "int", "str", "bytes"};
    for (size_t i = 0; i < COUNT_OF(untracked); i++) {
        /* The interpreter keeps the last line, and the names in it. */
        assert_near(count_of(after, untracked[i]) - count_of(before, untracked[i]), 3000,
                    i == 0 ? 0 : 10);
    }
    int64_t pooled = host_number(&host, "pooled_bytes()");
    json_t *dump = ask(host.pid, "heap_dump /dev/null");
    /* Python counts what its free lists have, and has freed a little since it answered. */
    int64_t listed = figure(find_entry(dump, "heaps", "allocator", "pymalloc"), "bytes");
    ck_assert_int_le(listed, pooled + 16384);
    ck_assert_int_ge(listed + figure(dump, "cached_bytes"), pooled - 65536);
    ck_assert_int_lt(figure(dump, "unexamined_bytes"), 1 << 20);
}
END_TEST

START_TEST(objects_that_come_from_malloc_have_their_classes_too)
{
    struct host host = start_filled("PYTHONMALLOC=malloc");
    json_t *census = parse(host_ask(&host, "census() and census()"));
    python_run(&host, "0");
    json_t *histogram = ask(host.pid, "heap_histogram --top 5000");
    check_counts(histogram, census);
    ck_assert_ptr_null(find_entry(histogram, "heaps", "allocator", "pymalloc"));
    ck_assert_str_eq(json_get_text(histogram, "coverage"), "complete");
}
END_TEST

START_TEST(a_cache_has_the_bytes_that_tracemalloc_counts)
{
    struct host host = python_start(python);
    int64_t bytes = host_number(&host, "traced(plant_sessions)");
    const json_t *cache = owner_at(all_owners(host.pid, ALL_TOPS), "app.SESSIONS");
    assert_near(figure(cache, "bytes"), bytes, bytes / 10);
    ck_assert_str_eq(json_get_text(cache, "type"), "dict");
    ck_assert_int_eq(figure(cache, "entries"), 5000);
}
END_TEST

static void check_owners(const json_t *result)
{
    static const struct {
        const char *path;
        const char *type;
        int64_t blocks;
    } expected[] = {
        {"app.SESSIONS[].history", "float", 25000},
        {"app.SESSIONS[].avatar", "bytes", 5000},

        {"app.QUEUE[].label", "str", 3000},
        {"app.QUEUE[].place[]", "float", 6000},
        {"app.Registry.by_name[]", "str", 2000},
        {"app.chain", "app.Node", 2000},
        {"app.chain.after.text", "str", 1999},
        {"app.settings.größe[]", "str", 1000},
        {"app.config.late[]", "bytearray (data)", 1500},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        int64_t blocks = blocks_under(result, expected[i].path, expected[i].type);
        /* A member that some class leaves unwritten may take one or two. */
        ck_assert_msg(blocks <= expected[i].blocks && blocks >= expected[i].blocks * 99 / 100,
                      "%s has %lld", expected[i].path, (long long)blocks);
    }
    ck_assert_str_eq(json_get_text(owner_at(result, "app.QUEUE[]"), "type"), "app.Point");
    ck_assert_ptr_null(strstr(json_dumps(result, 0), "secret"));
}

START_TEST(owners_are_variables_then_attributes_and_elements_from_every_source)
{
    struct host host = start_filled("");
    check_owners(all_owners(host.pid, ALL_TOPS " --outside"));
    check_owners(ask_core(&host, "holders " WHOLE_TREE));
    check_owners(all_owners(host.pid, ALL_TOPS));
    ask(host.pid, "heap_dump saved.hprof");
    check_owners(parse(hpcmd("analyze saved.hprof --json " WHOLE_TREE).out));
    ck_assert_int_ne(shell("grep -q secret saved.hprof").status, 0);
}
END_TEST

START_TEST(a_local_variable_and_an_extensions_memory_have_their_python_names)
{
    struct host host = python_start(python);
    python_run(
        &host,
        "hold_in_a_thread(), setattr(config, 'native', __import__('forgetful').buffer(9000000))");
    json_t *result = all_owners(host.pid, ALL_TOPS);
    assert_near(figure(owner_at(result, "app.config.native"), "bytes"), 9000000, 8192);
    const char *local = hpcmd("%d holders --depth 9", host.pid).out;
    assert_contains(local, "work(): batch");
    assert_contains(local, "list, 3,000 entries");
}
END_TEST

START_TEST(a_forgotten_reference_is_a_leak_and_garbage_is_none)
{
    struct host host = start_filled("");
    python_run(&host, "make_cycles(4000)");
    ck_assert_int_eq(figure(ask(host.pid, "leaks --outside"), "leaked_blocks"), 0);
    const json_t *garbage =
        named(all_owners(host.pid, ALL_TOPS), "owners", "Python's uncollected garbage");
    ck_assert_int_gt(figure(garbage, "bytes"), 3900 * 2000);
    python_run(&host, "forget(3000)");
    json_t *results[] = {ask(host.pid, "leaks"), ask(host.pid, "leaks --outside"),
                         ask_core(&host, "leaks")};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        /* An old word on a stack may keep a few. */
        int64_t replies = figure(named(results[i], "groups", "app.Reply"), "direct_blocks");
        ck_assert_int_le(replies, 3000);
        ck_assert_int_ge(replies, 2950);
        assert_near(figure(named(results[i], "groups", "bytes"), "indirect_blocks"), replies, 50);
        ck_assert_int_le(figure(results[i], "direct_blocks"), 3000);
    }
}
END_TEST

START_TEST(a_program_that_has_used_much_of_the_library_has_no_leaks)
{
    struct host host = python_start(python);
    python_run(
        &host,
        "[__import__(name) for name in 'asyncio decimal sqlite3 ssl http.server unittest logging "
        "xml.dom.minidom multiprocessing email.parser dataclasses typing'.split()] and 0");
    python_run(&host, "sys.modules['asyncio'].run(sys.modules['asyncio'].sleep(0)), "
                      "sys.modules['sqlite3'].connect(':memory:').execute('select 1').fetchall()");
    json_t *leaks = ask(host.pid, "leaks");
    ck_assert_msg(figure(leaks, "leaked_blocks") == 0, "%s", shown(leaks));
}
END_TEST

static const json_t *first_finding(const json_t *result, const char *kind)
{
    const json_t *finding = json_array_get(json_object_get(result, "findings"), 0);
    ck_assert_msg(strcmp(json_get_text(finding, "kind"), kind) == 0, "%s",
                  shown(json_object_get(result, "findings")));
    return finding;
}

START_TEST(the_verdict_names_the_class_that_an_extension_forgets)
{
    struct host host = python_start(python);
    python_run(&host, "forget(10000)");
    const json_t *leak = first_finding(ask(host.pid, "diagnose"), "leak");
    ck_assert_str_eq(json_get_text(leak, "type"), "app.Reply");
    assert_contains(json_get_text(leak, "advice"), "Py_DECREF");
}
END_TEST

START_TEST(the_verdict_names_the_survivors_that_pin_the_arenas)
{
    struct host host = python_start(python);
    python_run(&host, "thin_out(200000, 500)");
    json_t *results[] = {ask(host.pid, "diagnose --outside"), ask(host.pid, "diagnose")};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        const json_t *finding = first_finding(results[i], "fragmentation");
        assert_contains(json_get_text(finding, "summary"), "in Python's arenas");
        assert_near(figure(finding, "bytes"), 200000 * 450, 20 << 20);
        /* One with no free memory beside it is not counted. */
        assert_near(figure(named(finding, "survivors", "app.Point"), "blocks"), 390, 10);
        ck_assert_ptr_null(find_entry(results[i], "findings", "kind", "outside_heap"));
    }
}
END_TEST

START_TEST(a_busy_interpreter_shows_no_leak)
{
    struct host host = python_start(python);
    host_ask(&host, "churn()");
    for (int i = 0; i < 5; i++) {
        json_t *leaks = ask(host.pid, "leaks");
        ck_assert_str_eq(json_get_text(leaks, "coverage"), "complete");
        ck_assert_msg(figure(leaks, "leaked_bytes") < 4096, "%s", shown(leaks));
    }
}
END_TEST

START_TEST(debug_hooks_give_a_note_and_no_classes)
{
    struct host host = start_filled("PYTHONMALLOC=debug");
    json_t *result = ask(host.pid, "heap_histogram --top 5000");
    assert_contains(notes_of(result), "Python's objects have no classes");
    ck_assert_ptr_null(find_entry(result, "types", "name", "str"));
    ck_assert_int_eq(figure(ask(host.pid, "leaks"), "leaked_blocks"), 0);
}
END_TEST

int main(int argc, char **argv)
{
    python = argc > 1 ? argv[1] : python;
    return RUN_TESTS(the_counts_by_class_are_the_interpreters_own_from_every_source,
                     objects_that_come_from_malloc_have_their_classes_too,
                     a_cache_has_the_bytes_that_tracemalloc_counts,
                     owners_are_variables_then_attributes_and_elements_from_every_source,
                     a_local_variable_and_an_extensions_memory_have_their_python_names,
                     a_forgotten_reference_is_a_leak_and_garbage_is_none,
                     a_program_that_has_used_much_of_the_library_has_no_leaks,
                     the_verdict_names_the_class_that_an_extension_forgets,
                     the_verdict_names_the_survivors_that_pin_the_arenas,
                     a_busy_interpreter_shows_no_leak, debug_hooks_give_a_note_and_no_classes);
}

#include "tests/support/results.h"
#include "tests/support/visualvm.h"

static const struct {
    const char *name;
    int64_t usable_bytes;
} shapes[] = {{"shop::Box<int, 4>", 24},
              {"shop::Box<std::pair<char, double>, 100>", 1608},
              {"shop::Diamond", 40},
              {"(anonymous namespace)::Hidden", 88},
              {"shop::Widget", 72}};

static void check_shapes(const char *program)
{
    struct host host = host_start("%s", program);
    host_ask(&host, "shapes 500");
    json_t *result = ask(host.pid, "heap_histogram");
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        json_t *type = named(result, "types", shapes[i].name);
        ck_assert_int_eq(figure(type, "blocks"), 500);
        /* A few may have been given a remainder that was too small to split off. */
        assert_near(figure(type, "bytes"), 500 * shapes[i].usable_bytes, 160);
    }
    ck_assert_str_eq(json_get_text(json_array_get(json_object_get(result, "types"), 0), "name"),
                     shapes[1].name);
    ck_assert_ptr_null(find_entry(result, "types", "name", "Listener"));
}

START_TEST(classes_are_named_in_a_stripped_program)
{
    ck_assert_int_eq(shell("strip -o stripped " HOSTS "sessions").status, 0);
    check_shapes("./stripped");
}
END_TEST

START_TEST(classes_are_named_with_clang_at_a_fixed_address_and_a_static_runtime)
{
    struct outcome built =
        shell("clang++ -std=c++17 -s -fno-pie -no-pie -static-libstdc++ -I" SOURCE_DIR
              " " SOURCE_DIR "/tests/hosts/sessions.cc -o sessions");
    ck_assert_msg(built.status == 0, "this test needs clang: %s", built.err);
    check_shapes("./sessions");
}
END_TEST

START_TEST(the_dump_has_the_same_names_and_figures)
{
    struct host host = host_start(HOSTS "sessions");
    host_ask(&host, "shapes 50");
    host_ask(&host, "sessions 70");
    json_t *result = ask(host.pid, "heap_histogram");
    ask(host.pid, "heap_dump out.hprof");
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_eq(figure(result, "blocks"), dump.blocks.count);
    ck_assert_int_eq(figure(result, "bytes"), dump.bytes);
    for (size_t i = 0; i <= COUNT_OF(shapes); i++) {
        const char *name = i < COUNT_OF(shapes) ? shapes[i].name : "shop::Session";
        int64_t bytes = 0;
        for (size_t j = 0; j < dump.blocks.count; j++) {
            const struct seen_block *block = &dump.blocks.items[j];
            bytes += strncmp(block->class_name, name, strlen(name)) == 0 ? block->size : 0;
        }
        ck_assert_int_eq(bytes, figure(named(result, "types", name), "bytes"));
    }
}
END_TEST

START_TEST(a_diff_shows_what_came_and_what_went)
{
    struct host host = host_start(HOSTS "sessions");
    ck_assert_int_eq(hpcmd("%d heap_histogram --diff", host.pid).status, 1);
    host_ask(&host, "shapes 300");
    host_ask(&host, "sessions 100");
    ask(host.pid, "heap_histogram --baseline");
    host_ask(&host, "sessions 2000");
    host_ask(&host, "drop");
    json_t *result = ask(host.pid, "heap_histogram --diff");
    json_t *first = json_array_get(json_object_get(result, "types"), 0);
    ck_assert_str_eq(json_get_text(first, "name"), "shop::Session");
    ck_assert_int_eq(figure(first, "blocks"), 2100);
    ck_assert_int_eq(figure(first, "blocks_delta"), 2000);
    assert_near(figure(first, "bytes_delta"), 2000 * 1016L, 160);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        ck_assert_int_eq(figure(named(result, "types", shapes[i].name), "blocks_delta"), -300);
        ck_assert_int_eq(figure(named(result, "types", shapes[i].name), "blocks"), 0);
    }
    const char *screen = hpcmd("%d heap_histogram --diff", host.pid).out;
    assert_contains(screen, "+2,000");
    assert_contains(screen, "shop::Diamond");
}
END_TEST

int main(void)
{
    return RUN_TESTS(classes_are_named_in_a_stripped_program,
                     classes_are_named_with_clang_at_a_fixed_address_and_a_static_runtime,
                     the_dump_has_the_same_names_and_figures, a_diff_shows_what_came_and_what_went);
}

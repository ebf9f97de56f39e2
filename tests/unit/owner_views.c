/* How a tree of owners is cut, searched, compared and worded, on trees that are written by hand. */
#include <stdlib.h>

#include "cli/diagnose/findings.h"
#include "cli/owners/cut.h"
#include "cli/owners/growth.h"
#include "cli/owners/missing.h"
#include "cli/owners/text.h"
#include "cli/owners/under.h"
#include "cli/owners/words.h"
#include "cli/symbols/stack.h"
#include "common/array.h"
#include "tests/support/results.h"

/* A line is an owner: a space for each level, its step, its KiB, and any other members. */
#define SERVICE                                                                                    \
    "g_app 102400 'kind': 'global', 'type': 'App'\n"                                               \
    " ->store 102300 'type': 'Store'\n"                                                            \
    "  ->series 61440 'type': 'std::map<int, Series>', 'shape': 'tree', 'entries': 3000\n"         \
    "   [] 61000 'repeated': true, 'type': 'Series'\n"                                             \
    "    .samples 60000 'repeated': true, 'type': 'Sample[]'\n"                                    \
    "  ->log 40000 'shape': 'linked list', 'entries': 150000, 'node_bytes': 72\n"                  \
    "  ->name 1\n"                                                                                 \
    "g_small 20 'kind': 'global'\n"

static json_t *tree_of(const char *lines)
{
    json_t *levels[16] = {json_object()};
    char *rest = text("%s", lines);
    for (char *line = NULL; (line = strsep(&rest, "\n"))[0] != '\0';) {
        size_t depth = strspn(line, " ");
        line += depth;
        const char *step = strsep(&line, " ");
        uint64_t size = strtoull(line, &line, 10);
        json_t *owner = levels[depth + 1] = parse_quoted(text("{%s}", line));
        json_put_text(owner, "name", step + strspn(step, "->."));
        json_put_text(owner, "path", text("%s%s", json_get_text(levels[depth], "path"), step));
        json_put_figure(owner, "bytes", size * KIB);
        json_put_figure(owner, "blocks", size);
        json_put_figure(owner, "own_bytes", size * KIB);
        if (json_object_get(levels[depth], "owners") == NULL) {
            json_put_array(levels[depth], "owners");
        }
        json_array_append_new(json_object_get(levels[depth], "owners"), owner);
        json_t *parent = levels[depth];
        const char *key = depth > 0 ? "own_bytes" : "bytes";
        uint64_t before = (uint64_t)json_integer_value(json_object_get(parent, key));
        json_put_figure(parent, key, depth > 0 ? before - size * KIB : before + size * KIB);
    }
    return levels[0];
}

static const char *rendered(json_t *result, const char *options)
{
    json_t *values = parse_quoted(options);
    struct error err = {0};
    struct buffer out = {0};
    ck_assert_msg(under_select(result, values, &err) &&
                      cut_owners(result, values, CUT_USUAL_OWNERS, &err),
                  "%s", err.message);
    owners_render(result, values, &out);
    return text("%s", buffer_text(&out));
}

/* "PATH=KIB PATH=KIB " */
static const char *listed(const json_t *list, const char *key)
{
    const char *all = "";
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        all = text("%s%s=%d ", all, json_get_text(entry, "path"), (int)(figure(entry, key) / 1024));
    }
    return all;
}

START_TEST(a_chain_is_one_line_and_a_container_keeps_its_own)
{
    ck_assert_str_eq(rendered(tree_of(SERVICE), "{}"),
                     "     Bytes  Share  Owner\n"
                     "  99.9 MiB  99.9%  g_app->store\n"
                     "                   Store, 102,300 blocks\n"
                     "  60.0 MiB  60.0%    g_app->store->series\n"
                     "                     std::map<int, Series>, 3,000 entries\n"
                     "  58.6 MiB  58.6%      g_app->store->series[].samples\n"
                     "                       Sample[], 60,000 blocks\n"
                     "  39.1 MiB  39.1%    g_app->store->log\n"
                     "                     linked list of 150,000 nodes of 72 bytes\n"
                     "  20.0 KiB   0.0%  in 1 smaller owner\n");
}
END_TEST

START_TEST(a_line_repeats_nothing_of_the_line_above)
{
    ck_assert_str_eq(rendered(tree_of("a_very_long_name->tree 100 'shared_bytes': 102399\n"
                                      " .left 60 'entries': 3, 'shared_bytes': 61440\n"
                                      "  [] 59 'repeated': true\n"
                                      " ->right 40\n"),
                              "{}"),
                     "     Bytes  Share  Owner\n"
                     " 100.0 KiB 100.0%  a_very_long_name->tree\n"
                     "                   100 blocks; other roots reach nearly all of it too\n"
                     "  60.0 KiB  60.0%    ...tree.left\n"
                     "                     3 entries\n"
                     "  40.0 KiB  40.0%    ...tree->right\n"
                     "                     40 blocks\n");
}
END_TEST

static const char *about(const char *members)
{
    struct buffer out = {0};
    words_append_about(parse_quoted(text("{'bytes': 1000, 'blocks': 10, %s}", members)), &out);
    return text("%s", buffer_text(&out));
}

START_TEST(mostly_is_said_only_of_more_than_half)
{
    ck_assert_str_eq(about("'types': [{'name': 'T', 'bytes': 1000}]"), "10 blocks; all T");
    ck_assert_str_eq(about("'types': [{'name': 'T', 'bytes': 501}]"), "10 blocks; mostly T");
    ck_assert_str_eq(about("'types': [{'name': 'T', 'bytes': 500}]"), "10 blocks; 50.0% is T");
    ck_assert_str_eq(about("'types': [{'name': 'T', 'bytes': 300}]"), "10 blocks");
    ck_assert_str_eq(about("'shared_bytes': 600"), "10 blocks; other roots reach 600 B of it too");
}
END_TEST

START_TEST(a_mapping_is_not_called_an_owner)
{
    const char *lines = rendered(tree_of("anonymous 100 'kind': 'mapping'\n"), "{}");
    assert_contains(lines, "%  (no named owner)\n");
    assert_contains(lines, "100 blocks that only pointers in anonymous lead to");
}
END_TEST

/* Returns how many owners there are. */
static size_t assert_adds_up(json_t *result)
{
    json_t *queue = json_pack("[O]", result);
    for (size_t i = 0; i < json_array_size(queue); i++) {
        json_t *owner = json_array_get(queue, i);
        json_t *parts = json_object_get(owner, "owners");
        int64_t sum =
            json_integer_value(json_object_get(owner, i > 0 ? "own_bytes" : "omitted_owner_bytes"));
        for (size_t at = 0; at < json_array_size(parts); at++) {
            sum += figure(json_array_get(parts, at), "bytes");
        }
        ck_assert_int_eq(sum, figure(owner, "bytes"));
        json_array_extend(queue, parts);
    }
    size_t count = json_array_size(queue) - 1;
    json_decref(queue);
    return count;
}

START_TEST(every_cut_adds_up)
{
    static const struct {
        const char *options;
        size_t count;
        size_t left;
    } cuts[] = {{"{}", 1000, 8},           {"{}", 2, 4},           {"{}", 0, 2},
                {"{'depth': 1}", 1000, 2}, {"{'depth': 3}", 0, 6}, {"{'top': 1}", 1000, 5}};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        json_t *result = tree_of(SERVICE);
        ck_assert(
            cut_owners(result, parse_quoted(cuts[i].options), cuts[i].count, &(struct error){0}));
        ck_assert_uint_eq(assert_adds_up(result), cuts[i].left);
    }
}
END_TEST

START_TEST(a_tree_that_does_not_add_up_is_refused)
{
    struct error err = {0};
    json_t *result = tree_of("a 10\n .b 6\n .c 6\n");
    ck_assert(!cut_owners(result, parse("{}"), 1, &err));
    assert_contains(err.message, "a.c");
}
END_TEST

static const char *under(const char *lines, const char *path)
{
    json_t *result = tree_of(lines);
    struct error err = {0};
    return under_select(result, json_pack("{ss}", "under", path), &err)
               ? listed(json_object_get(result, "owners"), "bytes")
               : text("%s; %s", err.message, err.hint);
}

START_TEST(under_takes_a_path_as_people_type_it)
{
    static const char *const spellings[] = {"g_app->store->log",
                                            "g_app.store.log",
                                            " G_APP -> store -> Log\n",
                                            "'g_app->store->log'",
                                            "log",
                                            "...->log",
                                            "store->log"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        ck_assert_str_eq(under(SERVICE, spellings[i]), "g_app->store->log=40000 ");
    }
    ck_assert_str_eq(under("Log 2\nlog 1\n", "log"), "log=1 ");
    ck_assert_str_eq(under("server.db 3\nserverless 2\nserver+0x8 1\n", "server"),
                     "server.db=3 server+0x8=1 ");
    assert_contains(under(SERVICE, "g_app->stor->log"), "the nearest paths: 'g_app->store->log'");
    ck_assert_str_eq(under("heap 2 'kind': 'mapping'\na 1\n", "(no named owner)"), "heap=2 ");
    assert_contains(under(SERVICE, "og"), "no owner has the path");
    assert_contains(under(SERVICE, "zzz"), "the largest owners: 'g_app', 'g_small'");
    assert_contains(under(SERVICE, " "), "needs the path");
}
END_TEST

START_TEST(depth_counts_from_the_owner_that_under_names)
{
    const char *lines = rendered(tree_of(SERVICE), "{'under': 'g_app->store', 'depth': 1}");
    assert_contains(lines, "g_app->store->series\n");
    ck_assert_ptr_null(strstr(lines, "series[]"));
    ck_assert_ptr_null(strstr(lines, "g_small"));
}
END_TEST

static const char *growth(const char *now, const char *before)
{
    json_t *result = tree_of(now);
    struct error err = {0};
    ck_assert_msg(growth_compare_owners(result, tree_of(before), &err) &&
                      growth_list_owners(result, parse("{}"), &err),
                  "%s", err.message);
    return listed(json_object_get(result, "owner_growth"), "bytes_delta");
}

START_TEST(growth_is_named_where_it_lies)
{
    ck_assert_str_eq(growth(SERVICE, SERVICE), "");
    ck_assert_str_eq(growth("a 100\n .x 80\n .y 20\n", "a 100\n .y 80\n .x 20\n"),
                     "a.x=60 a.y=-60 ");
    ck_assert_str_eq(growth("a 51\n .new 50\n", "old 70\n .part 70\na 0\n"),
                     "a.new=50 a=1 old.part=-70 ");
    /* More elements are the container's growth, and larger ones are their own. */
    const char *before = "m 11 'entries': 5\n [] 10 'repeated': true\n";
    ck_assert_str_eq(growth("m 21 'entries': 9\n [] 20 'repeated': true\n", before), "m=10 ");
    ck_assert_str_eq(growth("m 21 'entries': 5\n [] 20 'repeated': true\n", before), "m[]=10 ");
}
END_TEST

START_TEST(the_text_of_growth_leaves_out_what_hardly_changed)
{
    json_t *result = tree_of("a 1000 'entries': 3\nb 2\n");
    struct error err = {0};
    struct buffer out = {0};
    ck_assert(growth_compare_owners(result, tree_of("c 500\na 100 'entries': 2\nb 1\n"), &err) &&
              growth_list_owners(result, parse("{}"), &err));
    owners_render_growth(result, parse("{}"), &out);
    ck_assert_str_eq(buffer_text(&out), "     Growth        Now  Owner\n"
                                        " +900.0 KiB 1000.0 KiB  a\n"
                                        "                        3 entries; +1 entry\n"
                                        " -500.0 KiB        0 B  c\n"
                                        "                        gone; -500 blocks\n"
                                        "1 more is not shown; see --top\n");
}
END_TEST

static json_t *verdict(const char *lines, int64_t resident_bytes)
{
    json_t *stats = json_pack("{sI}", "rss_bytes", resident_bytes);
    ck_assert(findings_put(stats, tree_of(lines), 1, &(struct error){0}));
    return json_object_get(stats, "findings");
}

START_TEST(the_verdict_descends_to_where_the_bytes_divide)
{
    json_t *findings = verdict(SERVICE, 110 * MIB);
    ck_assert_str_eq(listed(findings, "bytes"),
                     "g_app->store->series=61440 g_app->store->log=40000 ");
    ck_assert_str_eq(json_get_text(json_array_get(findings, 0), "name"), "g_app");
    assert_contains(json_get_text(json_array_get(findings, 0), "advice"),
                    "holders --under 'g_app->store->series'");
    const char *spread = "a 90000\n .p 15000\n .q 15000\n .r 15000\n .s 15000\n .t 15000\n";
    ck_assert_str_eq(listed(verdict(spread, 100 * MIB), "bytes"), "a=90000 ");
    ck_assert_str_eq(listed(verdict("a 90000\n .p 60000\n", 100 * MIB), "bytes"),
                     "a.p=60000 a=30000 ");
}
END_TEST

START_TEST(a_holder_beyond_what_is_resident_has_both_figures)
{
    assert_contains(shown(verdict("a 102400\n", 10 * MIB)),
                    "100.0 MiB is allocated, but at most 10.0 MiB of it is resident");
    ck_assert_ptr_null(strstr(shown(verdict("a 102400\n", 101 * MIB)), "resident"));
}
END_TEST

static const char *note_on(const char *entry)
{
    json_t *result = parse_quoted(text("{'missing_debug_info': [{%s}]}", entry));
    missing_put_note(result, result, 100, 0);
    return notes_of(result);
}

START_TEST(missing_debug_information_is_named_by_its_build_id)
{
    assert_contains(note_on("'module': '/srv/app', 'build_id': 'abcdef', 'bytes': 100"),
                    "/usr/lib/debug/.build-id/ab/cdef.debug");
    ck_assert_ptr_null(strstr(note_on("'module': '/srv/app', 'bytes': 100"), "build-id"));
    ck_assert_ptr_null(strstr(note_on("'module': '/srv/app', 'bytes': 99"), "app"));
    ck_assert_ptr_null(strstr(note_on("'module': 'C:\\\\app.exe', 'bytes': 100"), "app"));
    const char *id = shell("readelf -n /usr/bin/env | awk '/Build ID/ { printf $3 }'").out;
    assert_contains(note_on(text("'module': '/usr/bin/env', 'build_id': '%s', 'bytes': 100", id)),
                    "coreutils-dbgsym");
}
END_TEST

static const char *first_shown(const char *innermost, const char *next)
{
    json_t *site = json_pack("{s[{ss}{ss}{ss}]}", "frames", "function", innermost, "function", next,
                             "function", "main");
    const json_t *frame = NULL;
    ck_assert_uint_eq(stack_telling_frames(site, &frame, 1), 1);
    return json_get_text(frame, "function");
}

START_TEST(a_table_skips_wrappers_of_malloc_and_nothing_else)
{
    static const char *const wrappers[] = {
        "zmalloc",          "ztrycalloc_usable", "PyMem_RawMalloc",
        "_PyObject_Malloc", "xmalloc.part.0",    "os::malloc(unsigned long, MEMFLAGS)",
        "g_malloc0_n",      "palloc0",           "ngx_pcalloc",
        "xmlMalloc",        "CRYPTO_zalloc"};
    static const char *const others[] = {"zmalloc_used_memory", "parse", "allocate_session",
                                         "my_malloc_report", "zslCreateNode"};
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        ck_assert_str_eq(first_shown(wrappers[i], "caller"), "caller");
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        ck_assert_str_eq(first_shown(others[i], "caller"), others[i]);
    }
    ck_assert_str_eq(first_shown("redis+0x1234", "zmalloc"), "main");
    ck_assert_str_eq(first_shown("redis+0x1234", "caller"), "redis+0x1234");
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        a_line_repeats_nothing_of_the_line_above, a_chain_is_one_line_and_a_container_keeps_its_own,
        mostly_is_said_only_of_more_than_half, a_mapping_is_not_called_an_owner, every_cut_adds_up,
        a_tree_that_does_not_add_up_is_refused, under_takes_a_path_as_people_type_it,
        depth_counts_from_the_owner_that_under_names, growth_is_named_where_it_lies,
        the_text_of_growth_leaves_out_what_hardly_changed,
        the_verdict_descends_to_where_the_bytes_divide,
        a_holder_beyond_what_is_resident_has_both_figures,
        missing_debug_information_is_named_by_its_build_id,
        a_table_skips_wrappers_of_malloc_and_nothing_else);
}

/* The options and files of holders and analyze, against the ledger of a C++ program. */
/* also: sanitized */
#include <stdlib.h>

#include "tests/support/made_heap.h"

static struct host start(void)
{
    return host_start(PRELOAD HOSTS "holdings");
}

static int64_t folded_sum(const char *root)
{
    return strtoll(shell("awk '/^%s/ { sum += $NF } END { print sum }' out.folded", root).out, NULL,
                   10);
}

START_TEST(folded_stacks_add_up_to_each_owner)
{
    struct host host = start();
    json_t *result = ask(host.pid, "holders out.folded");
    ck_assert_int_eq(folded_sum("session_cache"), host_number(&host, "session_cache"));
    ck_assert_int_eq(folded_sum(""), figure(result, "held_bytes"));
    ask(host.pid, "heap_dump out.hprof");
    analyzed("out.hprof --output out.folded --overwrite --under by_id");
    ck_assert_int_eq(folded_sum(""), host_number(&host, "by_id"));
}
END_TEST

START_TEST(pprof_reads_the_owners)
{
    struct host host = start();
    assert_contains(hpcmd("%d holders out.pb.gz", host.pid).out, "Wrote the owners to out.pb.gz");
    struct outcome top = shell("HOME=$PWD go tool pprof -top -unit=B -nodefraction=0 out.pb.gz | "
                               "awk '$6 == \"session_cache\" { print $4 }'");
    ck_assert_msg(strtoll(top.out, NULL, 10) == host_number(&host, "session_cache"), "%s%s",
                  top.out, top.err);
}
END_TEST

START_TEST(growth_goes_by_path_into_the_text_and_the_files)
{
    struct host host = start();
    int64_t cache = host_number(&host, "session_cache");
    int64_t table = host_number(&host, "table");
    ask(host.pid, "heap_dump base.hprof");
    host_ask(&host, "grow");
    ask(host.pid, "heap_dump now.hprof");
    cache = host_number(&host, "session_cache") - cache;

    json_t *growth = json_object_get(analyzed("now.hprof base.hprof"), "owner_growth");
    json_t *last = json_array_get(growth, json_array_size(growth) - 1);
    ck_assert_str_eq(json_get_text(json_array_get(growth, 0), "path"), "session_cache");
    ck_assert_int_eq(figure(json_array_get(growth, 0), "bytes_delta"), cache);
    assert_contains(json_get_text(last, "path"), "table");
    ck_assert_int_eq(figure(last, "bytes_delta"), -table);
    assert_contains(hpcmd("analyze now.hprof base.hprof | sed -n 2p").out,
                    text("+%s", units_bytes(cache).text));
    json_t *result = analyzed("now.hprof base.hprof --output out.folded");
    assert_contains(json_dumps(json_object_get(result, "notes"), 0), "drop negative lines");
    ck_assert_int_eq(folded_sum("session_cache"), cache);
    ck_assert_int_eq(folded_sum("table"), -table);
}
END_TEST

START_TEST(under_shows_one_owner_or_says_what_is_near)
{
    struct host host = start();
    json_t *owners = json_object_get(ask(host.pid, "holders --under ' Backlog'"), "owners");
    ck_assert_uint_eq(json_array_size(owners), 1);
    ck_assert_int_eq(figure(json_array_get(owners, 0), "bytes"), host_number(&host, "backlog"));
    struct outcome missed = hpcmd("%d holders out.html --under sesion_cache", host.pid);
    ck_assert_int_eq(missed.status, 1);
    assert_contains(missed.err, "the nearest paths: 'session_cache'");
    ck_assert_int_ne(access("out.html", F_OK), 0);
}
END_TEST

START_TEST(the_verdicts_command_runs_as_it_is_printed)
{
    struct host host = host_start(PRELOAD HOSTS "holdings 20000");
    json_t *finding = find_entry(ask(host.pid, "diagnose"), "findings", "kind", "holder");
    ck_assert_str_eq(json_get_text(finding, "path"), "session_cache");
    ck_assert_int_eq(figure(finding, "bytes"), host_number(&host, "session_cache"));
    struct outcome outcome = shell("PATH=" CLI_DIR ":$PATH; %s", json_get_text(finding, "advice"));
    assert_contains(outcome.out, "std::map<int, Session *>, 20,000 entries; mostly char[]");
    const char *hint = strstr(outcome.out, "--path 0x");
    ck_assert_ptr_nonnull(hint);
    assert_contains(hpcmd("%d holders --path %llu", host.pid, strtoull(hint + 7, NULL, 16)).out,
                    "session_cache");
}
END_TEST

START_TEST(a_stripped_program_is_told_where_its_names_would_come_from)
{
    ck_assert_int_eq(shell("strip -o bare " HOSTS "holdings").status, 0);
    struct host host = host_start(PRELOAD "./bare 20000");
    const char *id = shell("readelf -n bare | awk '/Build ID/ { printf $3 }'").out;
    const char *file = text("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
    assert_contains(notes_of(ask(host.pid, "holders")), file);
    assert_contains(notes_of(ask(host.pid, "diagnose")), file);
    ck_assert_ptr_null(strstr(notes_of(ask(host.pid, "diagnose --no-types")), file));
}
END_TEST

START_TEST(options_that_do_not_go_together_are_refused)
{
    struct host host = start();
    static const char *const wrong[] = {"out.txt", "--depth 0", "--path 1 --under a",
                                        "out.html --path 1", "--under ''"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        ck_assert_msg(hpcmd("%d holders %s", host.pid, wrong[i]).status == 2, "%s", wrong[i]);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(folded_stacks_add_up_to_each_owner, pprof_reads_the_owners,
                     growth_goes_by_path_into_the_text_and_the_files,
                     under_shows_one_owner_or_says_what_is_near,
                     the_verdicts_command_runs_as_it_is_printed,
                     a_stripped_program_is_told_where_its_names_would_come_from,
                     options_that_do_not_go_together_are_refused);
}

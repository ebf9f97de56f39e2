/* analyze opens an old set of evidence, and refuses or survives a damaged one. */
/* also: sanitized */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/jobs.h"
#include "tests/support/results.h"

/* Of "leaker" after twice "leak 1" and a trim. Never replace it: a new format gets a folder of its
 * own. */
#define OLD_SET SOURCE_DIR "/tests/data/evidence1"

static void expect_failure(const char *arguments, int status, const char *words)
{
    struct outcome outcome = hpcmd("analyze %s", arguments);
    ck_assert_msg(outcome.status == status, "%s: status %d: %s", arguments, outcome.status,
                  outcome.err);
    assert_contains(outcome.err, words);
    ck_assert_str_eq(outcome.out, "");
}

static void copy_old_set(void)
{
    ck_assert_int_eq(shell("rm -rf set && cp -r " OLD_SET " set && chmod -R u+w set").status, 0);
}

START_TEST(a_set_of_the_first_format_opens)
{
    const json_t *result = parse(hpcmd("analyze " OLD_SET " --json").out);
    ck_assert_int_eq(figure(named(result, "holders", "leaker+0x40e0"), "retained_bytes"),
                     INT64_C(512) * 4088);
    ck_assert_int_eq(figure(json_object_get(result, "summary"), "dump_at_bytes"), 2 * MIB);
    ck_assert_int_eq(figure(json_object_get(result, "stats"), "heap_in_use_bytes"), 2098400);
    ck_assert_int_eq(figure(json_object_get(result, "profile"), "interval_bytes"), 256 * KIB);
    jobs_event(json_object_get(result, "timeline"), "trim");
    const char *report = hpcmd("analyze " OLD_SET).out;
    assert_contains(report, "RSS and swap had reached 4.4 MiB, past 2.0 MiB");
    assert_contains(report, "9 samples");
    assert_contains(report, "8d74d3e4cbfd12eb68e42cd6a94a914715f5e2f9");
    ck_assert_int_eq(
        figure(parse(hpcmd("analyze " OLD_SET " " OLD_SET "/ --json").out), "leaked_bytes_delta"),
        0);
}

START_TEST(each_file_converts_for_other_tools)
{
    static const char *const conversions[][2] = {
        {"/timeline.json --output trace.json",
         "jq -e '.traceEvents[] | select(.name == \"trim\")' trace.json"},
        {"/timeline.json --html chart.html", "grep -q '<script' chart.html"},
        {"/profile.json --output stacks.folded", "grep -q ' 2641292$' stacks.folded"},
        {"/profile.json --output heap.pb.gz", "gzip -dc heap.pb.gz | grep -q inuse_space"},
        {"/profile.json --html flame.html", "grep -q 0x169e flame.html"},
        {" --output heap.hprof", HPCMD " analyze heap.hprof --json | jq -e '.blocks == 513'"},
        {" --html heap.html", "grep -q 0x40e0 heap.html"}};
    for (size_t i = 0; i < COUNT_OF(conversions); i++) {
        struct outcome outcome =
            shell(HPCMD " analyze " OLD_SET "%s && %s", conversions[i][0], conversions[i][1]);
        ck_assert_msg(outcome.status == 0, "%s: %s", conversions[i][0], outcome.err);
    }
}

START_TEST(what_cannot_be_read_or_converted_is_refused_and_leaves_no_file)
{
    copy_old_set();
    expect_failure("set/stats.json --output out.html", 2, "cannot be converted");
    expect_failure("set/timeline.json --output out.txt", 2, "out.txt");
    expect_failure("set/timeline.json set", 2, "BASE");
    expect_failure(".", 1, "no evidence");
    shell("head -c 3000 set/heap.capture >cut; head -c 300 set/timeline.json >cut.json; echo {} "
          ">other.json; "
          "jq .format=2 set/timeline.json >newer.json; rm set/heap.capture");
    expect_failure("cut --output out.hprof", 1, "stopped before its end");
    expect_failure("cut.json", 1, "not whole JSON");
    expect_failure("other.json", 1, "not a file that the option dump_at wrote");
    expect_failure("newer.json", 1, "newer format");
    expect_failure("set --html out.html", 1, "has no heap dump");
    assert_contains(hpcmd("analyze set").out, "Evidence of leaker");
    ck_assert_int_ne(shell("ls out.*").status, 0);
}

/* Replaces about one value in eight. */
static void spoil(json_t *value, unsigned *seed) /* NOLINT(misc-no-recursion) */
{
    static const char *const oddities[] = {"null", "-1", "9223372036854775807", "1e300",
                                           "[]",   "{}", "\"\\u001b[2J\""};
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (value, key, member) {
        if (rand_r(seed) % 8 == 0 && strcmp(key, "format") != 0 && strcmp(key, "kind") != 0) {
            json_object_set_new(
                value, key,
                json_loads(oddities[rand_r(seed) % COUNT_OF(oddities)], JSON_DECODE_ANY, NULL));
        } else {
            spoil(member, seed);
        }
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        spoil(json_array_get(value, i), seed);
    }
}

START_TEST(odd_values_crash_nothing_and_reach_no_terminal)
{
    static const char *const files[] = {"summary.json", "stats.json", "timeline.json",
                                        "profile.json"};
    for (unsigned round = 0; round < 40; round++) {
        unsigned seed = round;
        json_t *stored = json_load_file(text(OLD_SET "/%s", files[round % 4]), 0, NULL);
        spoil(stored, &seed);
        ck_assert_int_eq(json_dump_file(stored, "odd.json", 0), 0);
        struct outcome outcome = hpcmd("analyze odd.json");
        ck_assert_msg(outcome.status == 0 ? outcome.err[0] == '\0'
                                          : strstr(outcome.err, "odd.json is damaged") != NULL,
                      "round %u: %s", round, outcome.err);
        ck_assert_ptr_null(strchr(outcome.out, '\033'));
    }
}

int main(void)
{
    return RUN_TESTS(a_set_of_the_first_format_opens, each_file_converts_for_other_tools,
                     what_cannot_be_read_or_converted_is_refused_and_leaves_no_file,
                     odd_values_crash_nothing_and_reach_no_terminal);
}

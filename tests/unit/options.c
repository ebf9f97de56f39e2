#include "cli/arguments.h"
#include "protocol/option.h"
#include "tests/support/harness.h"

static const struct option_spec options[] = {
    {.name = "dry_run", .type = OPTION_BOOL},
    {.name = "max_size", .type = OPTION_BYTES, .fallback = "4k", .min = 16, .max = 1 << 20},
    {.name = "wait", .type = OPTION_TIME},
    {.name = "kind", .type = OPTION_TEXT, .choices = (const char *const[]){"a", "b", NULL}},
    {0},
};

static const char *describe(bool ok, json_t *values, const struct error *err)
{
    options_add_defaults(options, values);
    return ok ? json_dumps(values, JSON_COMPACT | JSON_SORT_KEYS) : text("%s", err->message);
}

static const char *from_words(const char *line)
{
    char *words[8];
    size_t count = 0;
    for (char *rest = text("%s", line); rest != NULL;) {
        words[count++] = strsep(&rest, " ");
    }
    json_t *values = json_object();
    const char *file = NULL;
    struct error err;
    bool ok = arguments_parse(words, count, options, "test", values, &file, 1, &err);
    if (file != NULL) {
        json_put_text(values, "file", file);
    }
    return describe(ok, values, &err);
}

static const char *from_request(const char *params)
{
    json_t *values = json_object();
    struct error err;
    return describe(options_check(options, "test", parse(params), values, &err), values, &err);
}

START_TEST(every_spelling_gives_the_same_value)
{
    static const char *const lines[] = {"--max-size 1M", "--max_size=1m", "max-size=1MiB",
                                        "-max_size 1024k"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        ck_assert_str_eq(from_words(lines[i]), "{\"max_size\":1048576}");
    }
    ck_assert_str_eq(from_request("{\"max-size\":\"1M\"}"), "{\"max_size\":1048576}");
    ck_assert_str_eq(from_request("{\"max_size\":1048576}"), "{\"max_size\":1048576}");
}
END_TEST

START_TEST(a_file_is_not_mistaken_for_an_option_or_a_value)
{
    ck_assert_str_eq(from_words("--dry-run 1"),
                     "{\"dry_run\":true,\"file\":\"1\",\"max_size\":4096}");
    assert_contains(from_words("./wait=1"), "\"file\":\"./wait=1\"");
    assert_contains(from_words("wait"), "\"file\":\"wait\"");
    assert_contains(from_words("-- --wait"), "\"file\":\"--wait\"");
}
END_TEST

START_TEST(a_wrong_value_is_refused_with_what_would_do)
{
    assert_contains(from_words("--max-size 15"), "at least 16 B");
    assert_contains(from_words("--max-size 2M"), "at most 1.0 MiB");
    assert_contains(from_words("--wait --dry-run"), "needs a value");
    assert_contains(from_words("kind=c"), "a or b");
    assert_contains(from_request("{\"max_size\":-1}"), "takes");
    assert_contains(from_request("{\"max_size\":15}"), "at least");
    assert_contains(from_request("{\"dry_run\":null}"), "takes");
    assert_contains(from_request("{\"other\":1}"), "no option 'other'");
}
END_TEST

int main(void)
{
    return RUN_TESTS(every_spelling_gives_the_same_value,
                     a_file_is_not_mistaken_for_an_option_or_a_value,
                     a_wrong_value_is_refused_with_what_would_do);
}

#include "common/units.h"

#include "common/array.h"
#include "tests/support/harness.h"

struct example {
    const char *text;
    uint64_t value; /* FIGURE_UNKNOWN: refused */
};

static void check_all(bool (*read)(const char *, uint64_t *), const struct example *examples,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        value = read(examples[i].text, &value) ? value : FIGURE_UNKNOWN;
        ck_assert_msg(value == examples[i].value, "'%s' gave %lld", examples[i].text,
                      (long long)value);
    }
}

static void check_label(struct label label, const char *expected)
{
    ck_assert_str_eq(label.text, expected);
}

START_TEST(sizes_are_binary_in_any_letter_case)
{
    static const struct example examples[] = {
        {"0", 0},
        {"512k", 524288},
        {"512K", 524288},
        {"4M", 4194304},
        {"1GiB", 1073741824},
        {"1gib", 1073741824},
        {" 1.5 MB ", 1572864},
        {"2T", 2199023255552},
        {"010", 10},
    };
    check_all(units_parse_bytes, examples, COUNT_OF(examples));
}
END_TEST

START_TEST(times_are_seconds_unless_they_say_otherwise)
{
    static const struct example examples[] = {
        {"250ms", 250}, {"10s", 10000}, {"5m", 300000}, {"3", 3000}, {"0.5", 500}, {"2H", 7200000},
    };
    check_all(units_parse_time, examples, COUNT_OF(examples));
}
END_TEST

START_TEST(what_is_not_a_number_or_too_large_is_refused)
{
    static const char *const texts[] = {"",
                                        " ",
                                        "k",
                                        "-1",
                                        "+1",
                                        "1x",
                                        "1e3",
                                        "1,5",
                                        "1 2",
                                        "nan",
                                        "0x",
                                        "9007199254740992m",
                                        "18446744073709551616",
                                        "99999999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct example refused = {texts[i], FIGURE_UNKNOWN};
        check_all(units_parse_bytes, &refused, 1);
        check_all(units_parse_time, &refused, 1);
        check_all(units_parse_count, &refused, 1);
    }
}
END_TEST

START_TEST(labels_round_into_the_next_unit_and_have_no_exponent)
{
    check_label(units_bytes(1023), "1023 B");
    check_label(units_bytes(1536), "1.5 KiB");
    check_label(units_bytes(MIB - 1), "1.0 MiB");
    check_label(units_bytes(UINT64_MAX), "16.0 EiB");
    check_label(units_count(999), "999");
    check_label(units_count(UINT64_MAX), "18,446,744,073,709,551,615");
    check_label(units_time(12.5), "12.5 ms");
    check_label(units_time(999.7), "1 s");
    check_label(units_time(90000), "1.5 min");
    check_label(units_time(0.00001), "0 ms");
    check_label(units_time(86400000.0 * 1500), "1500 d");
}
END_TEST

int main(void)
{
    return RUN_TESTS(sizes_are_binary_in_any_letter_case,
                     times_are_seconds_unless_they_say_otherwise,
                     what_is_not_a_number_or_too_large_is_refused,
                     labels_round_into_the_next_unit_and_have_no_exponent);
}

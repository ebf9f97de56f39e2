#include "common/text.h"

#include <stdlib.h>

#include "tests/support/harness.h"

static const char *printable(const char *bytes)
{
    struct buffer out = {0};
    text_append_printable(&out, bytes, strlen(bytes));
    return buffer_text(&out);
}

START_TEST(only_what_is_unsafe_or_not_utf8_is_escaped)
{
    ck_assert_str_eq(printable("a é € 😀"), "a é € 😀");
    ck_assert_str_eq(printable("\x1b[0m\n\x7f"), "\\x1b[0m\\x0a\\x7f");
    ck_assert_str_eq(printable("\xc2\x9b"), "\\xc2\\x9b");
    ck_assert_str_eq(printable("\xc0\xaf"), "\\xc0\\xaf");
    ck_assert_str_eq(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");
    ck_assert_str_eq(printable("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80");
    ck_assert_str_eq(printable(text("\xe2\x80%c", 0xae)), "\\xe2\\x80\\xae");
    ck_assert_str_eq(printable("\xe2\x82"), "\\xe2\\x82");
}
END_TEST

START_TEST(any_bytes_become_text_that_jansson_accepts)
{
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        size_t size = 1 + rand_r(&seed) % 12;
        char *bytes = malloc(size);
        for (size_t i = 0; i < size; i++) {
            bytes[i] = (char)(rand_r(&seed) | (rand_r(&seed) % 4 != 0 ? 0x80 : 0));
        }
        struct buffer out = {0};
        text_append_printable(&out, bytes, size);
        free(bytes);
        ck_assert(json_string(out.data) != NULL && strcmp(printable(out.data), out.data) == 0);
    }
}
END_TEST

START_TEST(a_buffer_keeps_its_bytes_as_it_grows_and_is_consumed)
{
    struct buffer buffer = {0};
    ck_assert_str_eq(buffer_text(&buffer), "");
    for (int i = 0; i < 10000; i++) {
        buffer_printf(&buffer, "%05d", i);
    }
    buffer_consume(&buffer, 49990);
    ck_assert_str_eq(buffer_text(&buffer), "0999809999");
    ck_assert_ptr_null(buffer_reserve(&buffer, SIZE_MAX));
    ck_assert(buffer.failed);
}
END_TEST

int main(void)
{
    return RUN_TESTS(only_what_is_unsafe_or_not_utf8_is_escaped,
                     any_bytes_become_text_that_jansson_accepts,
                     a_buffer_keeps_its_bytes_as_it_grows_and_is_consumed);
}

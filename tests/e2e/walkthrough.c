/* docs/walkthrough.md, run as it stands. */
#include "tests/support/harness.h"

#define CONSOLE "sed -n '/^```console/,/^```$/p' " SOURCE_DIR "/docs/walkthrough.md"
/* Figures and layout differ from run to run. A line of source code must not. */
#define SHAPES                                                                                     \
    "LC_ALL=C sed -E 's/\\.c:([0-9])([0-9])/.c:@\\1@\\2/; "                                        \
    "s/(^|[ (:])[-+]?[0-9][0-9.,]*( ([KMG]iB|B|[mu]?s)\\b)?/\\1N/g; s/[\\x80-\\xff]//g; s/ +/ "    \
    "/g; s/^ | $//g' | sort -u"

START_TEST(each_command_succeeds_and_prints_what_the_page_shows)
{
    struct outcome run = shell("cp " SOURCE_DIR "/tests/hosts/growing.c . && " CONSOLE
                               " | sed -n 's/^\\$ //p' >commands && PATH=" CLI_DIR
                               ":$PATH LC_ALL=C.UTF-8 sh -e commands >printed 2>&1");
    ck_assert_msg(run.status == 0, "%s", shell("tail printed").out);
    shell("cat printed | " SHAPES " >real; " CONSOLE
          " | grep -Ev '^(```|\\$ | *\\.\\.\\.$)' | " SHAPES " >shown");
    assert_contains(shell("cat shown").out, "open_session at growing.c:@3@5");
    ck_assert_str_eq(shell("comm -23 shown real").out, "");
}
END_TEST

int main(void)
{
    return RUN_TESTS(each_command_succeeds_and_prints_what_the_page_shows);
}

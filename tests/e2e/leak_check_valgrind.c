/* hpcmd run --leak-check finds valgrind's definite and indirect leaks, to the byte. Given the word
 * "all", it compares every program below, and else the first few.
 */
#include <stdlib.h>

#include "tests/support/results.h"

enum {
    USUAL_PROGRAMS = 4
};

static const struct {
    const char *command;
    bool leaks; /* so that no comparison passes because both sides see nothing */
} programs[] = {
    {"tar cf /dev/null numbers", true},
    {"sort numbers", true},
    {"expr 1 + 2", true},
    {"sed s/1/2/ numbers", false},
    {"perl -e 'print 1'", true},
    {"as code.s -o other.o", true},
    {"ld -r code.o -o other.o", true},
    {"date -d yesterday", true},
    {"tsort /dev/null", true},
    {"pr numbers", true},
    {"ls -l /usr", false},
    {"grep -E '1+2' numbers", false},
    {"find . -name '*s'", false},
    {"awk '{ sum += $1 } END { print sum }' numbers", false},
    {"bash -c 'x=1; echo $x'", false},
    {"sqlite3 :memory: 'select 1'", false},
    {"jq -n '[1, 2] | add'", false},
    {"xmllint tree.xml", false},
    {"xz -c -T2 numbers", false},
    {"objdump -d code.o", false},
    {"diff numbers numbers", false},
    {"/usr/bin/python3 -c 'import json'", false},
};

static size_t program_count = USUAL_PROGRAMS;

static const char *valgrind_says(const char *log, const char *kind)
{
    long bytes = 0;
    long blocks = 0;
    const char *line = strstr(log, text("%s lost: ", kind));
    ck_assert_msg(line != NULL
                      ? sscanf(strchr(line, ':'), ": %ld bytes in %ld", &bytes, &blocks) == 2
                      : strstr(log, "no leaks are possible") != NULL,
                  "this test needs valgrind: %.2000s", log);
    return text("%ld bytes in %ld", bytes, blocks);
}

static const char *we_say(const json_t *result, const char *kind)
{
    return text("%ld bytes in %ld", figure(result, text("%s_bytes", kind)),
                figure(result, text("%s_blocks", kind)));
}

static void compare(const char *input, const char *command, bool leaks)
{
    const char *log = shell("echo %s | valgrind --undef-value-errors=no --log-file=log %s "
                            ">theirs 2>&1; tr -d , <log",
                            input, command)
                          .out;
    struct outcome outcome =
        shell("echo %s | " HPCMD " run --leak-check --json -- %s >ours", input, command);
    ck_assert_msg(outcome.status == (leaks ? 23 : 0), "%s: status %d: %.2000s", command,
                  outcome.status, outcome.err);
    json_t *result = parse(outcome.err);
    const char *theirs =
        text("%s, %s", valgrind_says(log, "definitely"), valgrind_says(log, "indirectly"));
    const char *ours = text("%s, %s", we_say(result, "direct"), we_say(result, "indirect"));
    ck_assert_msg(strcmp(ours, theirs) == 0, "%s: %s, but valgrind has %s", command, ours, theirs);
}

START_TEST(our_hosts_leak_what_valgrind_says)
{
    compare("shapes", HOSTS "losses", true);
    compare("graph", HOSTS "losses 1", true);
    compare("", HOSTS "leaving lose_one lose_list keep forget_at_exit", true);
}
END_TEST

START_TEST(debians_programs_leak_what_valgrind_says)
{
    ck_assert_int_eq(shell("seq 1000 >numbers && echo nop >code.s && as code.s -o code.o && "
                           "echo '<a><b>1</b></a>' >tree.xml")
                         .status,
                     0);
    for (size_t i = 0; i < program_count; i++) {
        compare("", programs[i].command, programs[i].leaks);
    }
}
END_TEST

int main(int count, char **arguments)
{
    if (count == 2 && strcmp(arguments[1], "all") == 0) {
        program_count = sizeof programs / sizeof programs[0];
    }
    return RUN_TESTS(our_hosts_leak_what_valgrind_says, debians_programs_leak_what_valgrind_says);
}

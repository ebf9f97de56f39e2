/* The heap of musl's malloc is walked whole, against a host's ledger. */
#include <stdlib.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/walked.h"

START_TEST(the_dump_has_the_hosts_blocks_and_none_that_it_freed)
{
    struct host host = host_start(HOSTS "walked_heap");
    ck_assert_int_lt(figure(walked_check_blocks(&host, "musl", ""), "unexamined_bytes"), MIB);
}

START_TEST(lost_blocks_are_found_exactly_from_every_source)
{
    static const char *const ways[][2] = {{"", ""}, {PRELOAD, ""}, {"", "--outside"}};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct host host = host_start("%s" HOSTS "walked_heap", ways[i][0]);
        walked_check_core(&host, "musl", ways[i][1], walked_check_leaks(&host, "musl", ways[i][1]));
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_static_program_is_walked_from_outside_and_in_a_core_stripped_or_not)
{
    /* A snapshot from outside borrows the code that returns from a signal handler. */
    struct outcome built =
        shell("musl-gcc -static -u sigaction -O1 -D_GNU_SOURCE -I" SOURCE_DIR " " SOURCE_DIR
              "/tests/hosts/walked_heap.c -o linked && strip linked -o stripped");
    ck_assert_msg(built.status == 0, "%s", built.err);
    setenv("WALKED_ROUNDS", "3", 0);
    static const char *const programs[] = {"./linked", "./stripped"};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        const char *way = "--outside";
        struct host host = host_start("%s", programs[i]);
        walked_check_core(&host, "musl", way, walked_check_leaks(&host, "musl", way));
        host = host_start("%s", programs[i]);
        walked_check_blocks(&host, "musl", way);
        host = host_start("%s", programs[i]);
        walked_check_busy(&host, "musl", way);
    }
}

START_TEST(a_busy_host_has_no_false_leak)
{
    static const char *const ways[] = {"", "--outside"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct host host = host_start(HOSTS "walked_heap");
        walked_check_busy(&host, "musl", ways[i]);
    }
}

START_TEST(damaged_headers_fall_back_to_the_record)
{
    struct host host = host_start(HOSTS "walked_heap");
    ask(host.pid, "leaks");
    host_ask(&host, "damage");
    walked_check_refused(host.pid, "64 of its blocks have a header that is damaged");
}

START_TEST(the_verdict_counts_its_pages_as_heap)
{
    struct host host = host_start(HOSTS "free_pages");
    host_ask(&host, "thin");
    json_t *verdict = ask(host.pid, "diagnose --no-types");
    ck_assert_int_lt(part(verdict, "resident", "anonymous_bytes"), MIB);
    /* A block of 512 bytes has a slot of 576. */
    assert_near(part(verdict, "heap_resident", "in_use_bytes"), 18 * MIB, MIB);
    assert_near(figure(find_entry(verdict, "findings", "kind", "fragmentation"), "bytes"), 54 * MIB,
                2 * MIB);
}

int main(void)
{
    return RUN_TESTS(the_dump_has_the_hosts_blocks_and_none_that_it_freed,
                     lost_blocks_are_found_exactly_from_every_source,
                     a_static_program_is_walked_from_outside_and_in_a_core_stripped_or_not,
                     a_busy_host_has_no_false_leak, damaged_headers_fall_back_to_the_record,
                     the_verdict_counts_its_pages_as_heap);
}

/* The heap of musl's malloc is walked whole, against a host's ledger. */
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

START_TEST(a_stripped_static_program_is_walked_from_outside_and_in_a_core)
{
    /* A snapshot from outside borrows the code that returns from a signal handler. */
    struct outcome built = shell("musl-gcc -static -u sigaction -s -O1 -D_GNU_SOURCE -I" SOURCE_DIR
                                 " " SOURCE_DIR "/tests/hosts/walked_heap.c -o host");
    ck_assert_msg(built.status == 0, "%s", built.err);
    struct host host = host_start("./host");
    walked_check_core(&host, "musl", "--outside", walked_check_leaks(&host, "musl", "--outside"));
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

int main(void)
{
    return RUN_TESTS(the_dump_has_the_hosts_blocks_and_none_that_it_freed,
                     lost_blocks_are_found_exactly_from_every_source,
                     a_stripped_static_program_is_walked_from_outside_and_in_a_core,
                     a_busy_host_has_no_false_leak, damaged_headers_fall_back_to_the_record);
}

#include "tests/support/harness.h"

START_TEST(a_preloaded_process_is_listed_with_its_address)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    json_t *entry = parse(shell(HPCMD " -l --json | grep '\"pid\":%d,'", host.pid).out);
    assert_contains(shell("cat /proc/%d/net/unix", host.pid).out, json_get_text(entry, "address"));
    assert_contains(json_get_text(entry, "address"), "@hpcmd.");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_preloaded_process_is_listed_with_its_address);
}

/* What only this architecture has. */
#include "tests/support/attaching.h"

START_TEST(a_32_bit_program_is_refused)
{
    struct host host = host_start(HOSTS "idle_32bit_x86_64");
    attaching_is_refused(HPCMD, host.pid, "", "32-bit", "pmap");
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    return RUN_TESTS(a_32_bit_program_is_refused);
}

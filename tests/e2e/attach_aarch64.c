/* What only this architecture has. These need a processor with SVE and pointer authentication. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/array.h"
#include "tests/support/attaching.h"
#include "tests/support/profiling.h"

/* Returns false once the attach needs fewer steps than that. */
static bool kill_attach_at(pid_t pid, int step)
{
    return shell(
               "strace -f -o /dev/null -e trace=ptrace -e inject=ptrace:signal=KILL:when=%d " HPCMD
               " %d trim",
               step, pid)
               .status != 0;
}

START_TEST(vectors_of_each_length_come_back_by_ptrace_and_by_the_frame)
{
    enum {
        A_STEP_IN_THE_LOAD = 50
    };
    static const int lengths[] = {16, 256};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct host host = host_start("SVE_BYTES=%d " HOSTS "watchful computing", lengths[i]);
        ck_assert(kill_attach_at(host.pid, A_STEP_IN_THE_LOAD));
        ck_assert_str_eq(host_ask(&host, ""), "0");
        ck_assert_int_eq(attaching_agent_copies(host.pid), 1);
        ask(host.pid, "detach");
        attaching_succeeds(HPCMD, host.pid);
        ck_assert_str_eq(host_ask(&host, ""), "0");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

/* strace holds the CLI up while the thread is borrowed. */
START_TEST(a_signal_during_an_attach_ends_the_wait_and_no_stop_does)
{
    struct host host = host_start(HOSTS "woken_aarch64");
    eventually(attaching_waits_in(host.pid) == SYS_epoll_pwait);
    struct host cli = host_spawn(
        "strace -f -o /dev/null -e trace=ptrace -e inject=ptrace:delay_enter=1s:when=30 " HPCMD
        " %d trim >log 2>&1",
        host.pid);
    eventually(shell("grep -q 'SigBlk:.f' /proc/%d/status", host.pid).status == 0);
    kill(host.pid, SIGUSR1);
    ck_assert_msg(host_finish(&cli) == 0, "%s", shell("cat log").out);
    ck_assert_str_eq(host_read(&host), "woken");
    ck_assert_str_eq(notes_of(ask(host.pid, "leaks")), "");
    eventually(attaching_waits_in(host.pid) == SYS_epoll_pwait);
    kill(host.pid, SIGUSR1);
    ck_assert_str_eq(host_read(&host), "woken");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(stacks_are_whole_with_signed_return_addresses)
{
    struct host host = host_start(HOSTS "signed_aarch64");
    ask(host.pid, "profile_start --interval 0");
    profiling_step(&host, "shapes");
    const json_t *dump = ask(host.pid, "profile_dump");
    ck_assert_int_eq(figure(dump, "cut_stack_bytes"), 0);
    ck_assert_str_eq(profiling_stack(dump, profiling_site(dump, "malloc", 1002)),
                     "leaf with_alloca realigned shapes main _start ");
    ck_assert_str_eq(profiling_stack(dump, profiling_site(dump, "malloc", 1005)),
                     "leaf handler interrupted shapes main _start ");
    const char *threads = json_dumps(ask(host.pid, "threads"), 0);
    assert_contains(threads, "\"main\"");
    assert_contains(threads, "\"_start\"");
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(void)
{
    return RUN_TESTS(vectors_of_each_length_come_back_by_ptrace_and_by_the_frame,
                     a_signal_during_an_attach_ends_the_wait_and_no_stop_does,
                     stacks_are_whole_with_signed_return_addresses);
}

/* A host survives hpcmd, and the child that attaches for it, being killed at any moment. */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/proc.h"
#include "common/os/system.h"
#include "tests/support/attaching.h"

static void check_and_finish(struct host *host)
{
    ck_assert_str_eq(host_ask(host, ""), "0");
    ask(host->pid, "malloc_info");
    ck_assert_int_eq(attaching_agent_copies(host->pid), 1);
    ck_assert_str_eq(host_ask(host, ""), "0");
    ck_assert_int_eq(host_finish(host), 0);
    fclose(host->output);
}

/* Every step changes the thread by a ptrace call, so this reaches each state that it can be left
 * in. The many steps in the middle only follow the loader's system calls. */
static void kill_at_each_step(const char *mode)
{
    enum {
        FIRST_STEPS = 32
    };
    int kills = 0;
    for (int step = 1;; step += step < FIRST_STEPS ? 1 : 3) {
        struct host host = host_start(HOSTS "watchful %s", mode);
        struct outcome outcome = shell(
            "strace -f -o /dev/null -e trace=ptrace -e inject=ptrace:signal=KILL:when=%d " HPCMD
            " %d trim",
            step, host.pid);
        check_and_finish(&host);
        if (outcome.status == 0) {
            break;
        }
        assert_contains(outcome.err, "the attach was killed");
        kills++;
    }
    ck_assert_int_gt(kills, FIRST_STEPS);
}

START_TEST(a_waiting_thread_restores_itself_from_every_step)
{
    kill_at_each_step("reading");
}

START_TEST(a_computing_thread_restores_itself_from_every_step)
{
    kill_at_each_step("computing");
}

/* Stopped first, so that it neither starts nor reaps a child while we look. */
static bool kill_cli(pid_t cli, bool with_child)
{
    siginfo_t event;
    struct buffer children = {0};
    kill(cli, SIGSTOP);
    waitid(P_PID, cli, &event, WSTOPPED | WEXITED | WNOWAIT);
    pid_t child =
        proc_read(&children, "/proc/%d/task/%d/children", cli, cli) ? atoi(children.data) : 0;
    if (child > 0 && with_child) {
        kill(child, SIGKILL);
    }
    kill(cli, SIGKILL);
    waitpid(cli, NULL, 0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

START_TEST(a_host_survives_kills_at_random_moments)
{
    static const char *const modes[] = {"reading", "computing", "allocating 1"};
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    unsigned seed = 7;
    for (int hits = 0, tries = 0; hits < 45; tries++) {
        ck_assert_msg(tries < 1000, "only %d kills fell within an attach", hits);
        struct host host = host_start(HOSTS "watchful %s", modes[tries % COUNT_OF(modes)]);
        struct host cli = host_spawn(HPCMD " %d trim 2>&1", host.pid);
        struct buffer children = {0};
        for (uint64_t deadline_ns = clock_after_ms(200);
             children.size == 0 && clock_now_ns() < deadline_ns; usleep(100)) {
            proc_read(&children, "/proc/%d/task/%d/children", cli.pid, cli.pid);
        }
        usleep(rand_r(&seed) % 6000);
        hits += kill_cli(cli.pid, rand_r(&seed) % 4 != 0);
        fclose(cli.input);
        fclose(cli.output);
        check_and_finish(&host);
    }
}

int main(void)
{
    return RUN_TESTS(a_waiting_thread_restores_itself_from_every_step,
                     a_computing_thread_restores_itself_from_every_step,
                     a_host_survives_kills_at_random_moments);
}

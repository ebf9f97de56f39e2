/* seccomp_judge() and seccomp_probe() against what the kernel does with the same filter. */
#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/array.h"
#include "common/os/cpu.h"
#include "common/os/seccomp.h"
#include "tests/support/harness.h"

#define STEP(code, k) ((struct sock_filter)BPF_STMT(code, k))
#define JUMP(test, k, yes, no) ((struct sock_filter)BPF_JUMP(BPF_JMP | (test), k, yes, no))
#define LOAD(member) STEP(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define ALLOW STEP(BPF_RET, SECCOMP_RET_ALLOW)
#define KILL STEP(BPF_RET, SECCOMP_RET_KILL_PROCESS)

enum {
    RANDOM_STEPS = 8
};

static void install(struct sock_filter *filter, size_t length)
{
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, filter}) != 0) {
        _exit(99);
    }
}

static bool kernel_kills_mincore(struct sock_filter *filter, size_t length, long argument)
{
    pid_t child = fork();
    if (child == 0) {
        install(filter, length);
        cpu_raw_syscall(SYS_mincore, (const long[6]){argument});
        cpu_raw_syscall(SYS_exit_group, (const long[6]){0});
    }
    int status = 0;
    waitpid(child, &status, 0);
    ck_assert(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS));
    return status != 0;
}

static struct seccomp_verdict judge(const struct sock_filter *filter, size_t length)
{
    struct seccomp_verdict verdict = {0};
    seccomp_judge(filter, length, &verdict);
    return verdict;
}

static struct sock_filter random_step(unsigned *seed, int remaining, bool reads_arguments)
{
    static const uint32_t actions[] = {
        SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_TRACE, SECCOMP_RET_KILL_THREAD,
        SECCOMP_RET_TRAP,  SECCOMP_RET_KILL_PROCESS,  SECCOMP_RET_LOG,   SECCOMP_RET_USER_NOTIF};
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    uint32_t near = SYS_mincore - 1 + rand_r(seed) % 3;
    switch (remaining == 0 ? 0 : rand_r(seed) % 8) {
    case 0:
    case 1:
        return STEP(BPF_RET, actions[rand_r(seed) % COUNT_OF(actions)]);
    case 2:
        return reads_arguments ? LOAD(args[0]) : LOAD(arch);
    case 3:
        return STEP(BPF_ALU | BPF_AND | BPF_K, near);
    case 4:
        return STEP(BPF_JMP | BPF_JA, rand_r(seed) % remaining);
    default:
        return JUMP(tests[rand_r(seed) % COUNT_OF(tests)], near, rand_r(seed) % remaining,
                    rand_r(seed) % remaining);
    }
}

START_TEST(the_verdict_on_random_filters_is_the_kernels)
{
    unsigned seed = 1;
    int kills = 0;
    for (int round = 0; round < 300; round++) {
        bool reads_arguments = round % 2 == 1;
        struct sock_filter filter[3 + RANDOM_STEPS] = {LOAD(nr), JUMP(BPF_JEQ, SYS_mincore, 1, 0),
                                                       ALLOW};
        for (int i = 0; i < RANDOM_STEPS; i++) {
            filter[3 + i] = random_step(&seed, RANDOM_STEPS - 1 - i, reads_arguments);
        }
        bool killed =
            kernel_kills_mincore(filter, COUNT_OF(filter), SYS_mincore - 1 + rand_r(&seed) % 3);
        unsigned deadly = judge(filter, COUNT_OF(filter)).deadly;
        /* Where an argument decides, the verdict covers all its values. */
        ck_assert_msg(deadly == (killed ? USE_MINCORE : 0) ||
                          (reads_arguments && deadly == USE_MINCORE),
                      "round %d: the kernel %s", round, killed ? "kills" : "spares");
        kills += killed;
    }
    ck_assert(kills > 30 && kills < 270);
}

START_TEST(arguments_that_never_change_are_taken_into_account)
{
    struct sock_filter filter[] = {LOAD(nr),      JUMP(BPF_JEQ, SYS_prctl, 0, 3),
                                   LOAD(args[0]), JUMP(BPF_JEQ, PR_SET_MM, 0, 1),
                                   KILL,          ALLOW};
    ck_assert_uint_eq(judge(filter, COUNT_OF(filter)).deadly, 0);
    filter[3].k = PR_SET_NAME;
    ck_assert_str_eq(judge(filter, COUNT_OF(filter)).call, "prctl");
}

START_TEST(a_filter_that_cannot_be_followed_may_kill)
{
    struct sock_filter computed[] = {LOAD(nr), STEP(BPF_RET | BPF_A, 0)};
    struct sock_filter endless[] = {LOAD(nr)};
    ck_assert((judge(computed, COUNT_OF(computed)).deadly & USE_AGENT) != 0);
    ck_assert((judge(endless, COUNT_OF(endless)).deadly & USE_AGENT) != 0);
}

START_TEST(the_probe_finds_what_the_verdict_says)
{
    static const long calls[] = {SYS_mount, SYS_mincore, SYS_ptrace, SYS_accept4, SYS_clone3};
    static const unsigned uses[] = {0, USE_MINCORE, USE_PTRACE, USE_AGENT, USE_AGENT};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        struct sock_filter filter[] = {LOAD(nr), JUMP(BPF_JEQ, calls[i], 0, 1), KILL, ALLOW};
        pid_t child = fork();
        if (child == 0) {
            install(filter, COUNT_OF(filter));
            _exit((int)seccomp_probe());
        }
        int status = 0;
        waitpid(child, &status, 0);
        ck_assert(WIFEXITED(status));
        ck_assert_uint_eq(WEXITSTATUS(status), uses[i]);
        ck_assert_uint_eq(judge(filter, COUNT_OF(filter)).deadly, uses[i]);
    }
}

int main(void)
{
    return RUN_TESTS(the_verdict_on_random_filters_is_the_kernels,
                     arguments_that_never_change_are_taken_into_account,
                     a_filter_that_cannot_be_followed_may_kill,
                     the_probe_finds_what_the_verdict_says);
}

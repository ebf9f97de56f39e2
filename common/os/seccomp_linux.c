#include "common/os/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/array.h"
#include "common/os/cpu.h"

enum {
    MAX_FORKS = 256,
    MAX_STEPS = 1 << 20
};

/* One way through a filter. Only the accumulator is followed; compilers of filters use no more. */
struct path {
    size_t next;
    bool is_known;
    uint32_t value;
};

static void load(struct path *path, const struct known_call *call, uint32_t offset)
{
    size_t argument = (offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t);
    path->is_known = true;
    if (offset == offsetof(struct seccomp_data, nr)) {
        path->value = (uint32_t)call->number;
    } else if (offset == offsetof(struct seccomp_data, arch)) {
        path->value = seccomp_architecture;
    } else if (argument < call->known) {
        path->value =
            (uint32_t)((uint64_t)call->arguments[argument] >> (offset % sizeof(uint64_t) * 8));
    } else {
        path->is_known = false;
    }
}

static bool is_taken(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return (value & jump->k) != 0;
    }
}

static bool is_harmful(const struct sock_filter *result, bool must_run)
{
    uint32_t action = result->k & SECCOMP_RET_ACTION_FULL;
    bool runs = action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
    bool may_fail = action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE ||
                    action == SECCOMP_RET_USER_NOTIF;
    return BPF_RVAL(result->code) != BPF_K || !(runs || (may_fail && !must_run));
}

/* Where a jump depends on something unknown, both ways are followed. In doubt, it may kill. */
bool seccomp_may_harm(const struct sock_filter *filter, size_t length,
                      const struct known_call *call, bool must_run)
{
    struct path paths[MAX_FORKS] = {{0}};
    size_t count = 1;
    for (size_t steps = 0; count > 0; steps++) {
        struct path *path = &paths[count - 1];
        if (path->next >= length || count == MAX_FORKS || steps == MAX_STEPS) {
            return true;
        }
        const struct sock_filter *step = &filter[path->next++];
        if (BPF_CLASS(step->code) == BPF_RET) {
            if (is_harmful(step, must_run)) {
                return true;
            }
            count--;
        } else if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            load(path, call, step->k);
        } else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
            path->value &= step->k;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            path->next += step->k;
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            path->is_known = false;
        } else if (path->is_known && BPF_SRC(step->code) == BPF_K) {
            path->next += is_taken(step, path->value) ? step->jt : step->jf;
        } else {
            paths[count] = *path;
            paths[count++].next += step->jt;
            path->next += step->jf;
        }
    }
    return false;
}

void seccomp_judge(const struct sock_filter *filter, size_t length, struct seccomp_verdict *verdict)
{
    const struct known_call *call = NULL;
    for (size_t index = 0; (call = seccomp_call(index)) != NULL; index++) {
        if (seccomp_may_harm(filter, length, call, false)) {
            verdict->deadly |= call->use;
            if (verdict->call == NULL && (call->use & (USE_AGENT | USE_LOADING)) != 0) {
                verdict->call = call->name;
            }
        }
    }
}

/* With -1 for every argument that the list leaves open, each call fails or only reads. */
static _Noreturn void try_calls(unsigned uses)
{
    sigaction(SIGSYS, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    const struct known_call *call = NULL;
    for (size_t index = 0; (call = seccomp_call(index)) != NULL; index++) {
        long arguments[6] = {-1, -1, -1, -1, -1, -1};
        for (size_t i = 0; i < COUNT_OF(call->arguments); i++) {
            arguments[i] = i < call->known || call->arguments[i] != 0 ? call->arguments[i] : -1;
        }
        if (call->is_tried && (call->use & uses) != 0) {
            cpu_raw_syscall(call->number, arguments);
        }
    }
    _exit(0);
}

/* A copy, not a task that shares our memory: before Linux 5.16, a core dump kills all who share. */
static bool survives(unsigned uses)
{
    long child = cpu_raw_syscall(SYS_clone, (const long[6]){0});
    if (child == 0) {
        try_calls(uses);
    }
    int status = -1;
    while (child > 0 && waitpid((pid_t)child, &status, __WALL) < 0 && errno == EINTR) {
    }
    return status == 0;
}

unsigned seccomp_known_uses(void)
{
    unsigned uses = 0;
    const struct known_call *call = NULL;
    for (size_t index = 0; (call = seccomp_call(index)) != NULL; index++) {
        uses |= call->use;
    }
    return uses;
}

unsigned seccomp_probe(void)
{
    unsigned uses = seccomp_known_uses();
    if (survives(uses)) {
        return 0;
    }
    unsigned deadly = 0;
    for (unsigned use = 1; use <= uses; use *= 2) {
        deadly |= survives(use) ? 0 : use;
    }
    return deadly;
}

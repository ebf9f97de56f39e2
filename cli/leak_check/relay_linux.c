/* The program shares our process group, so a signal to the group, such as Ctrl-C, has reached it
 * already and must not come twice. The kernel does not say to whom a signal was addressed. So an
 * idle child of ours, the witness, blocks all signals and tells whether it has this one too. The
 * kernel goes through a group from its newest member on, so the witness has it before we do.
 */
#include "cli/leak_check/relay.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WITNESS_TIMEOUT_MS = 10 * 1000
};

static sigset_t only(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

bool relay_open(struct relay *relay, struct error *err)
{
    *relay = (struct relay){.witness_fd = -1};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &relay->mask);
    /* If it were ignored, the program's status would be thrown away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &relay->on_child);
    relay->fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    return relay->fd >= 0 || error_errno(err, ERROR_FAILED, "cannot watch for signals");
}

void relay_leave(const struct relay *relay)
{
    sigaction(SIGCHLD, &relay->on_child, NULL);
    sigprocmask(SIG_SETMASK, &relay->mask, NULL);
}

static _Noreturn void run_witness(int fd)
{
    /* Under our name it would also get what is sent to every hpcmd. */
    prctl(PR_SET_NAME, "signal-witness", 0, 0, 0);
    for (unsigned char signal = 0; read(fd, &signal, 1) == 1;) {
        sigset_t set = only(signal);
        bool has_it = sigtimedwait(&set, NULL, &(struct timespec){0}) == signal;
        send(fd, &has_it, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

void relay_begin(struct relay *relay, pid_t program)
{
    relay->program = program;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) {
        return;
    }
    relay->witness = fork();
    if (relay->witness == 0) {
        close(pair[0]);
        run_witness(pair[1]);
    }
    close(pair[1]);
    relay->witness_fd = pair[0];
}

static bool went_to_group(const struct relay *relay, unsigned char signal)
{
    char has_it = 0;
    struct pollfd answer = {.fd = relay->witness_fd, .events = POLLIN};
    return send(relay->witness_fd, &signal, 1, MSG_NOSIGNAL) == 1 &&
           poll(&answer, 1, WITNESS_TIMEOUT_MS) == 1 && read(relay->witness_fd, &has_it, 1) == 1 &&
           has_it != 0;
}

static void pass_on(const struct relay *relay, const struct signalfd_siginfo *info)
{
    int signal = (int)info->ssi_signo;
    pid_t sender = info->ssi_code <= 0 ? (pid_t)info->ssi_pid : 0;
    if (sender == getpid() || (signal == SIGCHLD && info->ssi_code > 0)) {
        return;
    }
    pid_t receiver = sender == relay->program ? getppid() : relay->program;
    if (went_to_group(relay, (unsigned char)signal)) {
        /* In our place it would have led this group, and not have left it by setpgid(0, 0). */
        bool is_left_out = getpgrp() == getpid() && getpgid(relay->program) != getpid();
        receiver = is_left_out ? relay->program : 0;
    }
    if (receiver > 0 && info->ssi_code == SI_QUEUE) {
        sigqueue(receiver, signal, (union sigval){.sival_int = info->ssi_int});
    } else if (receiver > 0) {
        kill(receiver, signal);
    }
}

bool relay_pass_on(struct relay *relay)
{
    bool asks_to_end = false;
    struct signalfd_siginfo info;
    while (read(relay->fd, &info, sizeof info) == sizeof info) {
        if (relay->program != 0) {
            pass_on(relay, &info);
        } else if (info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM ||
                   info.ssi_signo == SIGHUP || info.ssi_signo == SIGQUIT) {
            asks_to_end = true;
        }
    }
    return asks_to_end;
}

static void raise_unblocked(int signal)
{
    sigset_t set = only(signal);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

/* Whoever sends the program SIGSTOP by its own pid will wake only it. */
void relay_follow_stop(int signal)
{
    sigset_t pending;
    if (signal != SIGSTOP && sigpending(&pending) == 0 && sigismember(&pending, SIGCONT) == 0) {
        raise_unblocked(signal);
    }
}

void relay_end(struct relay *relay)
{
    relay->program = 0;
    if (relay->witness > 0) {
        kill(relay->witness, SIGKILL);
        waitpid(relay->witness, NULL, 0);
    }
    if (relay->witness_fd >= 0) {
        close(relay->witness_fd);
    }
}

_Noreturn void relay_die_of(int signal)
{
    /* Our core would replace the program's. A handler of cores does not heed the limit. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    raise_unblocked(signal);
    _exit(128 + signal);
}

/* Scenes about namespaces, credentials and seccomp filters. They need root. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/hosts/machine.h"
#include "tests/hosts/scene.h"

int capset(void *header, const void *sets);

static char **arguments;
static struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
static struct __user_cap_data_struct sets[2];

static void new_user_namespace(void)
{
    checkpoint();
    say_result("unshare", unshare(CLONE_NEWUSER));
    checkpoint();
}

static void enter_namespace(void)
{
    int mounts = open("/proc/self/ns/mnt", O_RDONLY);
    int folder = open(".", O_RDONLY);
    checkpoint();
    say_result("setns", setns(mounts, CLONE_NEWNS));
    say_result("fchdir", fchdir(folder));
    say_result("bad setns", setns(-1, 0));
    checkpoint();
}

/* No thread can start between the two calls. */
static void visit_pid_namespace(void)
{
    int own = open("/proc/self/ns/pid", O_RDONLY);
    say_result("unshare", unshare(CLONE_NEWPID));
    say_result("setns", setns(own, CLONE_NEWPID));
    checkpoint();
}

/* Run as pid 1, the child has its parent's pid, and no fork handler tells it apart. */
static void nest_pid_namespace(void)
{
    if (syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0) == 0) {
        alarm(20);
        signal(SIGALRM, _exit);
        say_result("prctl", prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
        _exit(0);
    }
    wait(NULL);
}

static void no_new_privileges(void)
{
    say_result("prctl", prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    checkpoint();
}

static void keep_capabilities(void)
{
    say_result("keepcaps", prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0));
    say_result("setresuid", setresuid(4321, 4321, 4321));
    sets[0].permitted = sets[0].effective = 1 << CAP_SETGID;
    say_result("capset", capset(&header, sets));
    say_result("setgroups", setgroups(0, NULL));
    say_result("setresgid", setresgid(4321, 4321, 4321));
    checkpoint();
}

static void drop_capabilities(void)
{
    sets[0].permitted = sets[0].effective = 1 << CAP_NET_BIND_SERVICE;
    if (strcmp(arguments[0], "raw") == 0) {
        say_result("capset", machine_raw_call(SYS_capset, &header, sets));
    } else {
        say_result("bounding set", prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0));
        say_result("capset", strcmp(arguments[0], "syscall") == 0
                                 ? syscall(SYS_capset, &header, sets)
                                 : capset(&header, sets));
    }
    checkpoint();
}

static void install_filter(const char *call, const char *way)
{
    unsigned number = strcmp(call, "clone3") == 0    ? SYS_clone3
                      : strcmp(call, "accept4") == 0 ? SYS_accept4
                      : strcmp(call, "ptrace") == 0  ? SYS_ptrace
                                                     : SYS_reboot;
    bool listens = strcmp(way, "listener") == 0;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, listens ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {4, filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    say_result("filter",
               strcmp(way, "prctl") == 0
                   ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0)
                   : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                             listens ? SECCOMP_FILTER_FLAG_NEW_LISTENER : SECCOMP_FILTER_FLAG_TSYNC,
                             &program));
}

static void filter(void)
{
    install_filter(arguments[0], arguments[1]);
    checkpoint();
}

static void pass_filter_on(void)
{
    install_filter(arguments[0], "prctl");
    execl("/proc/self/exe", "privileges", "wait", NULL);
}

/* The exit handlers must get by with exit_group(). */
static void allow_next_to_nothing(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    say_result("filter",
               prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, filter}, 0, 0));
}

static void hide(void)
{
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    host_say("ready");
    host_listen();
}

int main(int count, char **words)
{
    (void)count;
    static const struct scene scenes[] = {{"unshare", new_user_namespace},
                                          {"setns", enter_namespace},
                                          {"visit_pids", visit_pid_namespace},
                                          {"nest_pids", nest_pid_namespace},
                                          {"no_new_privs", no_new_privileges},
                                          {"keepcaps", keep_capabilities},
                                          {"drop", drop_capabilities},
                                          {"filter", filter},
                                          {"inherit", pass_filter_on},
                                          {"tight", allow_next_to_nothing},
                                          {"wait", checkpoint},
                                          {"hide", hide},
                                          {0}};
    arguments = words + 2;
    return play_scene(scenes, words[1]);
}

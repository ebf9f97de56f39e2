#include "agent/runtime/guest.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <locale.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runtime/libc.h"
#include "agent/runtime/loader.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/patience.h"
#include "agent/runtime/sandbox.h"
#include "agent/runtime/tls_size.h"
#include "common/heap/tls.h"
#include "common/os/cpu.h"
#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/units.h"
#include "protocol/wire.h"

enum {
    NR_CLOSE_RANGE = 436,
    CLOSE_RANGE_OWN_TABLE = 2,
    EXIT_TIMEOUT_MS = 1000,
    MALLOC_PATIENCE_MS = 5000,
    SHORT_PATIENCE_MS = 50, /* for what has been waited for in vain before */
    STAT_STATE_FIELD = 3,
    STAT_THREADS_FIELD = 20,
    STAT_POLICY_FIELD = 41
};

struct guest {
    sem_t running;
    pthread_t thread;
    void (*run)(void);
    void *stack;
    _Atomic pid_t tid;
    pid_t last_tid;
    clockid_t clock;
    atomic_bool joinable;
    atomic_bool has_ended;
    bool is_behind;
};

static struct guest guests[GUEST_ROLES];

static const struct {
    const char *name;
    size_t stack_bytes;
    uint64_t patience_ms; /* for its end */
} roles[GUEST_ROLES] = {
    /* The server may have to finish a wait of its own first, and a runner a slow command. */
    [GUEST_SERVER] = {WIRE_THREAD_NAME, 512 * KIB, 10000},
    [GUEST_RUNNER] = {"hpcmd-app", 8 * MIB, 10000},
    [GUEST_RELIEF] = {"hpcmd-app", 8 * MIB, 10000},
    [GUEST_ERRANDS] = {"hpcmd-alloc", 1 * MIB, 2000},
};

static bool (*await_host_malloc)(uint64_t timeout_ms);

void guest_prepare(bool (*await_malloc)(uint64_t timeout_ms))
{
    await_host_malloc = await_malloc;
    libc_prepare();
    loader_prepare();
    tls_measure();
}

/* A host makes its calls in bursts, and must not wait anew in each. */
static bool may_allocate(void)
{
    static atomic_bool was_stuck;
    bool is_free = await_host_malloc(was_stuck ? SHORT_PATIENCE_MS : MALLOC_PATIENCE_MS);
    was_stuck = !is_free;
    return is_free;
}

static pid_t current_tid(void)
{
    return (pid_t)cpu_raw_syscall(SYS_gettid, (const long[6]){0});
}

/* A main thread that has ended stays in the count, as a zombie. */
static bool has_only_guests(void)
{
    struct buffer stat = {0};
    long others = -1;
    if (proc_read(&stat, "/proc/self/stat") &&
        *proc_stat_field(stat.data, STAT_STATE_FIELD) == 'Z') {
        others = strtol(proc_stat_field(stat.data, STAT_THREADS_FIELD), NULL, 10) - 1;
    }
    buffer_free(&stat);
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        others -= guests[role].tid != 0 ? 1 : 0;
    }
    return others == 0;
}

/* The host's last thread is either in exit(), or it has ended and left that to this one. */
static void exit_unless_host_does(void)
{
    struct error err;
    /* The exit handlers must not write to the agent's descriptors. */
    if (!guest_leave_descriptors(&err)) {
        return;
    }
    struct patience patience = patience_of_ms(EXIT_TIMEOUT_MS);
    while (patience_nap(&patience)) {
        if (has_only_guests()) {
            exit(0);
        }
    }
}

static void *guest_main(void *context)
{
    struct guest *guest = context;
    guest_reset_floating_point();
    guest->last_tid = current_tid();
    guest->tid = guest->last_tid;
    prctl(PR_SET_NAME, roles[guest - guests].name, 0, 0, 0);
    if (guest == &guests[GUEST_SERVER]) {
        uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    }
    pthread_getcpuclockid(pthread_self(), &guest->clock);
    bool has_host = libc_guest_begins();
    sem_post(&guest->running);
    /* Only the errands' thread is started by another of ours, so only it can find the host gone. */
    if (!has_host && guest == &guests[GUEST_ERRANDS]) {
        exit_unless_host_does();
    }
    guest->run();
    guest->tid = 0;
    libc_guest_ends();
    return NULL;
}

/* pthread_create() cannot be given up, so what it would wait for is waited for here. */
static bool await_libc(const struct guest *guest, struct error *err)
{
    const char *obstacle = NULL;
    if (guest->joinable && !guest->has_ended) {
        obstacle = "the last one has not ended";
    } else if (guest->joinable || !may_allocate()) {
        obstacle = "a thread keeps a lock of malloc()";
    } else if (!loader_await(LOADER_TLS, loader_try)) {
        obstacle = "a thread is held up inside dlopen()";
    }
    if (obstacle == NULL) {
        return true;
    }
    error_set(err, ERROR_BUSY, "cannot start the agent's thread, since %s", obstacle);
    return error_hint(err, "try again; threads --outside shows where each thread waits");
}

bool guest_start(enum guest_role role, void (*run)(void), struct error *err)
{
    struct guest *guest = &guests[role];
    guest_join(role);
    libc_before_guest();
    /* glibc takes the host's TLS out of the stack that it is given. */
    size_t stack_bytes = align_up(roles[role].stack_bytes + tls_module_bytes(), system_page_size());
    void *stack = memory_alloc_stack(stack_bytes);
    if (stack == NULL) {
        return error_no_memory(err);
    }
    if (!await_libc(guest, err)) {
        memory_free_stack(stack);
        return false;
    }
    guest->stack = stack;
    guest->run = run;
    guest->has_ended = false;
    guest->is_behind = false;
    sem_init(&guest->running, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, guest->stack, stack_bytes);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&guest->thread, &attributes, guest_main, guest);
    guest->joinable =
        errno == 0 || error_errno(err, ERROR_FAILED, "cannot start the agent's thread");
    while (guest->joinable && sem_wait(&guest->running) != 0) {
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (!guest->joinable) {
        memory_free_stack(guest->stack);
        error_hint(err, "check the limits on threads (ulimit -u, pids.max)");
    }
    return guest->joinable;
}

void guest_await_release(pid_t tid)
{
    /* By now the id may be another thread's, so the limit is no failure. */
    struct patience patience = patience_of_ms(EXIT_TIMEOUT_MS);
    while (cpu_raw_syscall(SYS_tgkill, (const long[6]){getpid(), tid, 0}) == 0 &&
           patience_nap(&patience)) {
    }
}

/* A thread's clock is named after the id in its control block, which is cleared as it exits. Every
 * other way to ask would join it, and so call free(). */
static bool has_exited(const struct guest *guest)
{
    clockid_t clock = 0;
    return pthread_getcpuclockid(guest->thread, &clock) != 0 || clock != guest->clock;
}

bool guest_await_end(enum guest_role role, uint64_t timeout_ms)
{
    struct guest *guest = &guests[role];
    if (!guest->joinable || guest->has_ended) {
        return true;
    }
    struct patience patience = patience_of_ms(timeout_ms);
    while (!has_exited(guest)) {
        if (!patience_nap(&patience)) {
            return false;
        }
    }
    guest_await_release(guest->last_tid);
    guest->has_ended = true;
    return true;
}

void guest_join(enum guest_role role)
{
    struct guest *guest = &guests[role];
    guest->is_behind = !guest_await_end(role, guest->is_behind ? 0 : roles[role].patience_ms);
    if (guest->joinable && !guest->is_behind && may_allocate()) {
        pthread_join(guest->thread, NULL);
        guest->joinable = false;
        memory_free_stack(guest->stack);
    }
}

bool guest_are_all_gone(void)
{
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        if (guests[role].joinable && !guests[role].has_ended) {
            return false;
        }
    }
    return true;
}

void guest_forget_all(void)
{
    for (size_t i = 0; i < GUEST_ROLES; i++) {
        guests[i].tid = 0;
        guests[i].joinable = false;
    }
}

pid_t guest_tid(enum guest_role role)
{
    return guests[role].tid;
}

bool guest_owns(pid_t tid)
{
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        if (guests[role].tid == tid) {
            return true;
        }
    }
    return false;
}

bool guest_is(enum guest_role role)
{
    return guests[role].tid == current_tid();
}

bool guest_is_elsewhere(void)
{
    pid_t tid = guests[GUEST_SERVER].tid;
    return tid != 0 && syscall(SYS_tgkill, getpid(), tid, 0) != 0 && errno == ESRCH &&
           guests[GUEST_SERVER].tid == tid;
}

void guest_release_stack(enum guest_role role)
{
    uint64_t page = system_page_size();
    uint64_t in_use = align_down((uintptr_t)__builtin_frame_address(0), page) - page;
    madvise(guests[role].stack, in_use - (uintptr_t)guests[role].stack, MADV_DONTNEED);
}

void guest_leave_real_time(void)
{
    /* Some filters kill on the scheduler's calls. So the policy is read from /proc, and is changed
     * only if there is no filter. */
    struct buffer text = {0};
    long policy = proc_read(&text, PROC_SELF "/stat")
                      ? strtol(proc_stat_field(text.data, STAT_POLICY_FIELD), NULL, 10)
                      : SCHED_OTHER;
    if ((policy == SCHED_FIFO || policy == SCHED_RR) && proc_read(&text, PROC_SELF "/status") &&
        proc_number(text.data, "Seccomp") != SECCOMP_MODE_FILTER) {
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    }
    buffer_free(&text);
}

bool guest_is_current(void)
{
    return guest_owns(current_tid());
}

uint64_t guest_pointer(enum guest_role role)
{
    return guests[role].joinable ? (uint64_t)guests[role].thread : 0;
}

void guest_close_all_but(int kept)
{
    if ((kept <= 0 || syscall(NR_CLOSE_RANGE, 0, kept - 1, 0) == 0) &&
        syscall(NR_CLOSE_RANGE, kept + 1, ~0U, 0) == 0) {
        return;
    }
    /* Before Linux 5.9. */
    struct buffer status = {0};
    uint64_t slots = proc_read(&status, PROC_SELF "/status") ? proc_number(status.data, "FDSize")
                                                             : (uint64_t)sysconf(_SC_OPEN_MAX);
    buffer_free(&status);
    for (int fd = 0; (uint64_t)fd < min_u64(slots, INT32_MAX); fd++) {
        if (fd != kept) {
            close(fd);
        }
    }
}

bool guest_leave_descriptors(struct error *err)
{
    if (syscall(NR_CLOSE_RANGE, 0, ~0U, CLOSE_RANGE_OWN_TABLE) == 0) {
        return true;
    }
    if (sandbox_kills(USE_UNSHARE) || syscall(SYS_unshare, CLONE_FILES) != 0) {
        error_errno(err, ERROR_UNSUPPORTED, "cannot give the agent a descriptor table of its own");
        return error_hint(err,
                          "allow close_range() or unshare(CLONE_FILES) in the seccomp profile");
    }
    guest_close_all_but(-1);
    return true;
}

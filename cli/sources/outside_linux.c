/* A thread of ours, the tracer, does all the tracing. It takes the snapshot, watches the room under
 * the process's memory limit while the engine reads, and ends the snapshot.
 */
#include "cli/sources/allocators.h"
#include "cli/sources/outside.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/sources/outside_copy.h"
#include "cli/sources/outside_pause.h"
#include "common/allocators/glibc/glibc.h"
#include "common/os/admission.h"
#include "common/os/limit.h"
#include "common/os/restore.h"
#include "common/os/system.h"
#include "common/os/tracee.h"
#include "protocol/results/results.h"

enum {
    WATCH_INTERVAL_MS = 25,
    EXIT_GRACE_MS = 50
};

struct outside_target {
    struct source_target base;
    struct process process;
    bool force;
};

/* A process reads one source. */
static struct {
    struct target target;
    struct maps smaps;
    struct outside_memory memory;
    struct outside_heap heap;
    struct outside_pause pause;
    uint64_t min_room_bytes;
    pthread_t tracer;
    bool has_tracer;
    sem_t taken;
    bool is_taken;
    struct error failure; /* the tracer's */
    atomic_bool is_given_up;
    atomic_bool is_read;
} outside;

static uint64_t read_room(void)
{
    struct memory_limit limit;
    limit_read_other(outside.target.folder, &limit);
    uint64_t room = min_u64(limit.room_bytes, limit_read_machine());
    return outside.memory.uses_store ? min_u64(room, outside_copy_read_room(&outside.memory))
                                     : room;
}

static void watch(void)
{
    sigset_t wakers;
    sigemptyset(&wakers);
    sigaddset(&wakers, SIGCHLD);
    while (!outside.is_read && (outside.pause.deputy.copy != 0 || outside.memory.uses_store)) {
        if (outside.min_room_bytes > 0 &&
            !admission_check_room(read_room(), outside.min_room_bytes, &outside.failure)) {
            outside.is_given_up = true;
            page_store_discard(&outside.memory.store);
            return;
        }
        sigtimedwait(&wakers, NULL, &(struct timespec){.tv_nsec = WATCH_INTERVAL_MS * NS_PER_MS});
        deputy_sweep(&outside.pause.deputy);
    }
}

static void *run_tracer(void *unused)
{
    outside.is_taken = outside_pause_take(&outside.pause, &outside.failure);
    if (!outside.is_taken) {
        deputy_end(&outside.pause.deputy);
    }
    sem_post(&outside.taken);
    watch();
    deputy_end(&outside.pause.deputy);
    return unused;
}

static bool is_abandoned(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, SIGTERM) == 1;
}

/* Ctrl-C, Ctrl-Z and the end of our parent must wait until the threads run again. */
static bool start_tracer(struct error *err)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);
    setsid();
    tracee_prepare_waiting();
    outside.target.is_abandoned = is_abandoned;
    sem_init(&outside.taken, 0, 0);
    errno = pthread_create(&outside.tracer, NULL, run_tracer, NULL);
    outside.has_tracer = errno == 0;
    if (!outside.has_tracer) {
        error_errno(&outside.failure, ERROR_FAILED, "cannot start a thread");
    }
    while (outside.has_tracer && sem_wait(&outside.taken) != 0) {
    }
    if (!outside.is_taken) {
        *err = outside.failure;
    }
    pthread_sigmask(SIG_UNBLOCK, &ending, NULL);
    return outside.is_taken;
}

/* Only mlockall() locks code. */
static bool locks_all(const struct maps *smaps)
{
    for (size_t i = 0; i < smaps->list.count; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        if (mapping->is_locked && mapping->executable && mapping->inode != 0) {
            return true;
        }
    }
    return false;
}

static bool admit_special_pages(struct error *err)
{
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d", outside.target.process.pid);
    return admission_check_locked(&outside.smaps, locks_all(&outside.smaps), err) &&
           admission_check_hugetlb(folder, &outside.smaps, err);
}

static bool take_snapshot(bool force, struct error *err)
{
    const char *folder = outside.target.folder;
    outside.pause = (struct outside_pause){.deputy.target = &outside.target,
                                           .memory = &outside.memory,
                                           .heap = outside.heap.has_arenas ? &outside.heap : NULL,
                                           .force = force};
    if (!deputy_prepare(&outside.pause.deputy, err) ||
        (!force && !admission_check(folder, read_room(), &outside.min_room_bytes, err))) {
        return false;
    }
    uint64_t start_ns = clock_now_ns();
    if (!maps_read(&outside.smaps, folder, "smaps", err)) {
        return false;
    }
    outside.pause.copy_limit_s = admission_copy_limit_s(folder, clock_ms_since(start_ns));
    if ((!force && !admit_special_pages(err)) || !restore_plan(&outside.smaps, err)) {
        return false;
    }
    bool ok = start_tracer(err);
    if (outside.pause.is_copied_by_us) {
        restore_abandon();
    } else {
        outside.memory.source.earlier_smaps = &outside.smaps;
        outside.memory.source.added_threads = 1;
    }
    return ok;
}

/* With no snapshot, the engine must not have found a heap that our own probe missed. */
static bool check_unpaused(struct error *err)
{
    const struct allocator *allocator = allocator_active();
    struct error unknown;
    if (!allocators_can_walk() ||
        (allocator->walk == glibc_walk && glibc_layout(&unknown) == NULL)) {
        return true;
    }
    error_set(err, ERROR_BUSY, "the heap of process %d changed while it was being probed",
              outside.target.process.pid);
    return error_hint(err, "try again");
}

/* A hugetlb page that the process took away from the snapshot has been read as zeros. */
static bool check_hugetlb(struct error *err)
{
    uint64_t bytes = admission_count_lost_hugetlb(outside.memory.copy_folder, &outside.smaps);
    if (bytes == 0) {
        return true;
    }
    error_set(err, ERROR_BUSY, "the process took %s of hugetlb pages away from the snapshot",
              units_bytes(bytes).text);
    return error_hint(err, "try when it writes less, or add free pages to the pool");
}

static bool check(struct source *self, struct error *err)
{
    if (!outside.is_taken) {
        return check_unpaused(err);
    }
    char byte = 0;
    if (!outside.memory.uses_store &&
        self->read(self, outside.pause.deputy.frames, &byte, 1) == 1) {
        return check_hugetlb(err);
    }
    if (outside.is_given_up) {
        *err = outside.failure;
        return false;
    }
    /* Its files and its shared memory were read from the process itself. */
    if (outside.memory.uses_store) {
        return target_check_same_program(&outside.target, err);
    }
    /* The copy may go before the last thread of a process that is ending. */
    system_sleep_ms(EXIT_GRACE_MS);
    if (!target_check_same_program(&outside.target, err)) {
        return false;
    }
    error_set(err, ERROR_FAILED, "the snapshot was killed");
    return error_hint(err, "the kernel kills it first when memory runs out; see dmesg");
}

static void close_source(struct source *self)
{
    (void)self;
    outside.is_read = true;
    if (outside.has_tracer) {
        pthread_kill(outside.tracer, SIGCHLD);
        pthread_join(outside.tracer, NULL);
    }
    while (outside.has_tracer && restore_step()) {
    }
    outside_memory_close(&outside.memory);
    target_close(&outside.target);
}

static bool open_process(const struct process *known, struct error *err)
{
    struct process process;
    if (!process_find(known->pid, &process, err) || !process_check_running(&process, err)) {
        return false;
    }
    process.start_time = known->start_time;
    if (!target_open(&outside.target, &process, err) || !target_open_memory(&outside.target, err)) {
        return false;
    }
    struct source *source = &outside.memory.source;
    source->check = check;
    source->close = close_source;
    source->program_headers = target_read_auxiliary(&outside.target, AT_PHDR);
    outside.heap = (struct outside_heap){.source = source, .target = &outside.target};
    return outside_memory_open(&outside.memory, &outside.target, &outside.smaps, err) &&
           outside_heap_probe(&outside.heap, err);
}

static struct source *open_source(struct source_target *self, enum source_need need, bool force,
                                  struct error *err)
{
    const struct outside_target *target = (struct outside_target *)self;
    struct source *source = &outside.memory.source;
    outside.target.memory = -1;
    bool ok = open_process(&target->process, err);
    outside.heap.has_arenas = outside.heap.has_arenas && need == SOURCE_NEEDS_HEAP;
    if (ok && need == SOURCE_NEEDS_HEAP && !outside.heap.is_readable) {
        /* There is nothing to pause for. The engine will say what it cannot read. */
        ok = outside_pause_list_threads(source, &outside.target.process, false, err);
    } else if (ok) {
        ok = take_snapshot(force || target->force, err);
    }
    if (!ok) {
        close_source(source);
    }
    return ok ? source : NULL;
}

static void conclude(struct source_target *self, void *json_result)
{
    (void)self;
    if (outside.is_taken) {
        results_put_restoration(json_result);
    }
}

static void free_target(struct source_target *self)
{
    memory_free(self);
}

struct source_target *outside_create(const struct process *process, bool force, struct error *err)
{
    struct outside_target *target = memory_alloc(sizeof *target);
    if (target == NULL) {
        error_no_memory(err);
        return NULL;
    }
    *target = (struct outside_target){.base = {.open = open_source,
                                               .conclude = conclude,
                                               .free = free_target,
                                               .live_pid = process->pid,
                                               .pid = process->pid},
                                      .process = *process,
                                      .force = force};
    return &target->base;
}

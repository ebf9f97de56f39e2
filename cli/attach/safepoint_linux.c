/* Finds a thread at a safe point: one where it can call dlopen(), and so malloc(), without waiting
 * for a lock that it holds itself.
 *
 * The search goes round the threads until the deadline. It first judges each from /proc, so that it
 * stops none whose system call a stop would cut short (candidates.h). A stopped thread is safe if
 * it waits in a system call that libc never makes under malloc's locks, or runs outside libc, the
 * loader and the allocator. It must also be on its own stack with room to spare, and not in a
 * signal handler that has interrupted unsafe code. Any other thread is let go at once. With
 * `force`, the first rule is relaxed after a while, but the others hold.
 *
 * A thread that only has to start a deputy calls no function (`runs_no_function`), so it may hold
 * any lock. It needs only the room on its stack, and must not be in a restartable sequence.
 */
#include "cli/attach/safepoint.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/attach/candidates.h"
#include "cli/attach/libc.h"
#include "common/os/system.h"
#include "common/text.h"
#include "common/units.h"

enum {
    STOP_TIMEOUT_MS = 200,
    TRACER_PATIENCE_MS = 500,
    RETRY_US = 300,
    STACK_ROOM_BYTES = 20 * 1024,
    HANDLER_SEARCH_WORDS = 8192,
    CONTROL_BLOCK_WORDS = 320,
    SAFE = 1,
    UNSAFE = 2,
};

enum attempt {
    ATTEMPT_STOPPED,
    ATTEMPT_PASSED,
    ATTEMPT_DENIED
};

/* Waits that libc never makes while it holds a lock of malloc's. */
static bool is_safe_wait(const struct target *target, long number, const uint64_t arguments[6])
{
    static const long waits[] = {
        SYS_read,
        SYS_readv,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_ppoll,
        SYS_pselect6,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_rt_sigsuspend,
        SYS_rt_sigtimedwait,
        SYS_wait4,
        SYS_waitid,
        SYS_semop,
        SYS_semtimedop,
        SYS_msgrcv,
        SYS_mq_timedreceive,
        SYS_io_getevents,
        SYS_io_uring_enter,
        SYS_flock,
        SYS_fcntl,
        SYS_openat,
        SYS_restart_syscall,
    };
    if (number == SYS_futex) {
        return libc_is_safe_futex(target, arguments);
    }
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        if (number == waits[i]) {
            return true;
        }
    }
    return tracee_is_own_wait(number);
}

static bool is_named(const struct mapping *mapping, const char *prefix)
{
    return text_starts_with(text_base_name(mapping->path), prefix);
}

static bool is_loader(const struct mapping *mapping)
{
    return is_named(mapping, "ld-linux") || is_named(mapping, "ld-2.");
}

/* Safe code is outside libc, the loader, the allocator, and what those call under their locks. */
static bool is_safe_code(struct target *target, uint64_t pc)
{
    static const char *const prefixes[] = {"[vdso]",     "libc.so",  "libc-2.",
                                           "libpthread", "libdl",    "libgcc_s",
                                           "libunwind",  "libhpcmd", "memfd:libhpcmd"};
    const struct mapping *mapping = maps_find(&target->maps, pc);
    if (mapping == NULL || is_loader(mapping)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (is_named(mapping, prefixes[i])) {
            return false;
        }
    }
    if (mapping->inode == 0) {
        return true;
    }
    uint64_t *verdict = id_map_slot(&target->verdicts, mapping->start);
    if (verdict != NULL && *verdict == 0) {
        *verdict = target_may_export(target, mapping, "malloc") ? UNSAFE : SAFE;
    }
    return verdict != NULL && *verdict == SAFE;
}

/* Signals tend to arrive as a system call returns, and malloc() makes some with its lock held. */
static bool was_safe_to_interrupt(struct target *target, const struct cpu_registers *registers)
{
    uint64_t pc = cpu_pc(registers);
    const struct mapping *mapping = maps_find(&target->maps, pc);
    uint8_t code[2 * FRAME_CODE_BYTES];
    if (!target_read(target, pc - FRAME_CODE_BYTES, code, sizeof code)) {
        return true; /* it was no frame */
    }
    if (mapping == NULL || is_loader(mapping)) {
        return false;
    }
    uint64_t arguments[6];
    frame_read_arguments(registers, arguments);
    long call = frame_interrupted_call(registers, code);
    bool delivers_signals = call == SYS_rt_sigprocmask || call == SYS_kill || call == SYS_tgkill;
    return delivers_signals || is_safe_wait(target, call, arguments) || is_safe_code(target, pc);
}

/* A signal handler may have interrupted malloc(). A frame whose mask is not a part of the present
 * one was left by a handler that has returned. */
static bool has_unsafe_handler(struct target *target, const struct thread_state *state,
                               uint64_t stack_end)
{
    static uint64_t words[HANDLER_SEARCH_WORDS];
    uint64_t sp = align_down(cpu_sp(&state->registers), sizeof *words);
    size_t count = min_u64(COUNT_OF(words), (stack_end - sp) / sizeof *words);
    if (!target_read(target, sp, words, count * sizeof *words)) {
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        struct cpu_registers interrupted = {0};
        uint64_t mask = 0;
        if (frame_read_interrupted(words + i, count - i, target->signal_return, &interrupted,
                                   &mask) &&
            (state->signal_mask & ~mask) != 0 && !was_safe_to_interrupt(target, &interrupted)) {
            return true;
        }
    }
    return false;
}

/* The kernel would restart the sequence if it preempted the thread; our return into it would not.
 */
static bool is_in_restartable_sequence(const struct target *target, pid_t tid, uint64_t pc)
{
    /* PTRACE_GET_RSEQ_CONFIGURATION and its answer, which glibc declares only from 2.35 on. */
    const unsigned request = 0x420f;
    struct {
        uint64_t rseq_abi_pointer;
        uint32_t rest[4];
    } configuration = {0};
    uint64_t section = 0;
    struct {
        uint64_t version, start, length;
    } bounds;
    return ptrace(request, tid, sizeof configuration, &configuration) > 0 &&
           configuration.rseq_abi_pointer != 0 &&
           target_read(target, configuration.rseq_abi_pointer + sizeof section, &section,
                       sizeof section) &&
           section != 0 && target_read(target, section, &bounds, sizeof bounds) &&
           pc - bounds.start < bounds.length;
}

/* From 2.42 on, glibc's guards have no mapping, and stacks merge. The thread's control block, which
 * lies around its pointer, has the stack's start, its size and the guard's size side by side. */
static bool has_room_by_control_block(const struct target *target, uint64_t sp, uint64_t pointer)
{
    uint64_t words[2 * CONTROL_BLOCK_WORDS];
    uint64_t start = align_down(pointer, sizeof *words) - sizeof words / 2;
    size_t bytes = min_u64(sizeof words, align_up(pointer + 1, system_page_size()) - start);
    size_t count = target_read(target, start, words, bytes) ? bytes / sizeof *words : 0;
    for (size_t i = 0; i + 2 < count; i++) {
        uint64_t bottom = words[i];
        uint64_t size = words[i + 1];
        uint64_t guard = words[i + 2];
        if (bottom < sp && size < bottom && pointer - bottom < size && guard > 0 && guard < size &&
            (bottom | size | guard) % system_page_size() == 0) {
            return sp - bottom >= guard + STACK_ROOM_BYTES;
        }
    }
    return false;
}

/* Where the thread's frames end, or 0 if it is not on its own stack with room to spare. A
 * coroutine's stack has no guard, and we cannot know how much room is left on it. */
static uint64_t find_stack_end(const struct target *target, const struct cpu_registers *registers)
{
    uint64_t sp = cpu_sp(registers);
    uint64_t pointer = cpu_thread_pointer(registers);
    const struct mapping *stack = maps_find(&target->maps, sp);
    if (stack == NULL || strcmp(stack->path, "[stack]") == 0) {
        return stack != NULL ? stack->end : 0;
    }
    if (pointer <= sp || pointer >= stack->end) {
        return 0;
    }
    bool is_guarded =
        stack > target->maps.list.items && stack[-1].end == stack->start && !stack[-1].readable;
    /* In a static program, what looks like a guarded stack may be Go's heap, with its small stacks
     * and its thread pointers. */
    is_guarded = is_guarded && !target->runs_no_function;
    if (is_guarded && sp - stack->start >= STACK_ROOM_BYTES) {
        return pointer;
    }
    return has_room_by_control_block(target, sp, pointer) ? pointer : 0;
}

static bool is_safe(struct target *target, pid_t tid, const struct thread_state *state)
{
    const struct cpu_registers *registers = &state->registers;
    const struct mapping *code = maps_find(&target->maps, cpu_pc(registers));
    uint64_t stack_end = find_stack_end(target, registers);
    uint64_t arguments[6];
    frame_read_arguments(registers, arguments);
    if (code == NULL || stack_end == 0) {
        return false;
    }
    if (target->runs_no_function) {
        return !is_in_restartable_sequence(target, tid, cpu_pc(registers));
    }
    bool waits = frame_is_in_wait(registers) &&
                 is_safe_wait(target, cpu_syscall(registers), arguments) && !is_loader(code);
    if (!waits && (!is_safe_code(target, cpu_pc(registers)) ||
                   is_in_restartable_sequence(target, tid, cpu_pc(registers)))) {
        return false;
    }
    return !has_unsafe_handler(target, state, stack_end);
}

/* A stop starts the timeout of epoll_wait() over, so a thread that we kept stopping there would
 * never see it end. */
static void remember_refusal(struct target *target, pid_t tid,
                             const struct cpu_registers *registers)
{
    uint64_t *sp =
        frame_is_in_wait(registers) ? id_map_slot(&target->refused_waits, (uint64_t)tid) : NULL;
    if (sp != NULL) {
        *sp = cpu_sp(registers);
    }
}

/* The thread's stack, or the library that it is in, may be newer than our map. */
static void refresh_maps_if_stale(struct target *target, const struct cpu_registers *registers)
{
    struct error ignored;
    if (maps_find(&target->maps, cpu_pc(registers)) == NULL ||
        (frame_is_in_wait(registers) && find_stack_end(target, registers) == 0)) {
        maps_read(&target->maps, target->folder, "maps", &ignored);
    }
}

static enum attempt try_thread(struct target *target, const struct blocked_call *seen,
                               struct thread_state *state)
{
    pid_t tid = seen->tid;
    if (!tracee_interrupt(tid)) {
        return errno == EPERM ? ATTEMPT_DENIED : ATTEMPT_PASSED;
    }
    struct tracee_stop stop = tracee_wait(tid, clock_after_ms(STOP_TIMEOUT_MS));
    if (stop.kind == STOP_TIMEOUT) {
        /* It is in a wait that cannot be interrupted. It would stop when that ends and stay so
         * while we look at other threads, so we wait for it. */
        stop = tracee_wait(tid, clock_after_ms(10 * (uint64_t)STOP_TIMEOUT_MS));
    }
    if (stop.kind == STOP_GONE || stop.kind == STOP_TIMEOUT) {
        return ATTEMPT_PASSED;
    }
    if (tracee_settle(tid, seen, true, &stop, &state->registers) && stop.kind == STOP_INTERRUPTED &&
        proc_exists("/proc/%d/task/%d", target->process.pid, tid) &&
        ptrace(PTRACE_GETSIGMASK, tid, sizeof state->signal_mask, &state->signal_mask) == 0) {
        refresh_maps_if_stale(target, &state->registers);
        if (is_safe(target, tid, state) && frame_save_vectors(tid, state)) {
            return ATTEMPT_STOPPED;
        }
        remember_refusal(target, tid, &state->registers);
    }
    tracee_detach(tid, stop.signal);
    return ATTEMPT_PASSED;
}

struct search {
    pid_list tids;
    struct candidates candidates;
    struct buffer text;
    uint64_t deadline_ns;
    uint64_t patience_ns;
    bool force;
    pid_t found;
};

static bool waits_for_all(const struct blocked_call *call)
{
    return (call->number == SYS_recvfrom && (call->arguments[3] & MSG_WAITALL) != 0) ||
           (call->number == SYS_recvmsg && (call->arguments[2] & MSG_WAITALL) != 0);
}

static bool may_stop(const struct target *target, const struct search *search,
                     const struct tracee_watch *watch)
{
    const struct blocked_call *call = &watch->call;
    bool is_forced = search->force && clock_now_ns() >= search->patience_ns;
    if (watch->activity == ACTIVITY_RUNNING) {
        return watch->habit == HABIT_SAFE || is_forced;
    }
    return (watch->activity == ACTIVITY_SAFE_WAIT || (is_forced && !waits_for_all(call))) &&
           (target->runs_no_function || is_safe_wait(target, call->number, call->arguments)) &&
           call->sp != id_map_get(&target->refused_waits, (uint64_t)call->tid);
}

static enum attempt consider_thread(struct target *target, struct search *search, pid_t tid,
                                    struct thread_state *state)
{
    struct tracee_watch *watch = candidates_look(&search->candidates, tid);
    if (watch == NULL || !may_stop(target, search, watch) ||
        !proc_read(&search->text, "/proc/%d/task/%d/stat", target->process.pid, tid)) {
        return ATTEMPT_PASSED;
    }
    const char *stat = search->text.data;
    if (strchr("RSt", proc_stat_field(stat, 3)[0]) == NULL || strstr(stat, "(hpcmd-") != NULL ||
        strstr(stat, "(jemalloc_bg") != NULL) {
        return ATTEMPT_PASSED;
    }
    /* A last look, so that the thread has no time to enter another call. */
    tracee_look(watch);
    return may_stop(target, search, watch) ? try_thread(target, &watch->call, state)
                                           : ATTEMPT_PASSED;
}

/* A denied ptrace is an error only after `patience_ns`, since another hpcmd may be tracing the
 * process for a moment. */
static bool check_denial_is_temporary(const struct target *target, pid_t tid, uint64_t patience_ns,
                                      struct buffer *text, struct error *err)
{
    if (!proc_read(text, "/proc/%d/task/%d/status", target->process.pid, tid) ||
        clock_now_ns() < patience_ns) {
        return true;
    }
    pid_t tracer = (pid_t)proc_number(text->data, "TracerPid");
    if (tracer == 0) {
        return target_explain_denial(&target->process, err);
    }
    const char *name = proc_read(text, "/proc/%d/comm", tracer) ? text_trim(text->data) : "?";
    error_set(err, ERROR_UNREACHABLE, "process %d is being traced by process %d (%s)",
              target->process.pid, tracer, name);
    return error_hint(err, "detach that debugger or tracer first");
}

static bool search_threads(struct target *target, struct search *search, struct thread_state *state,
                           struct error *err)
{
    for (size_t i = 0;
         i < search->tids.count && search->found == 0 && clock_now_ns() < search->deadline_ns;
         i++) {
        pid_t tid = search->tids.items[i];
        /* A tracer of the main thread would be surprised by a new thread too. */
        bool is_traced = i == 0 && proc_read(&search->text, "%s/status", target->folder) &&
                         proc_number(search->text.data, "TracerPid") != 0;
        enum attempt attempt =
            is_traced ? ATTEMPT_DENIED : consider_thread(target, search, tid, state);
        if (attempt == ATTEMPT_DENIED) {
            return check_denial_is_temporary(target, tid, search->patience_ns, &search->text, err);
        }
        search->found = attempt == ATTEMPT_STOPPED ? tid : 0;
    }
    return true;
}

static bool give_up(const struct search *search, struct error *err)
{
    if (!search->force && !candidates_check_none_spared(&search->candidates, err)) {
        return false;
    }
    error_set(err, ERROR_TIMEOUT,
              "no thread of process %d reached a safe point in time: each was inside libc, the "
              "loader or the allocator, or waiting for a lock or a write",
              search->candidates.pid);
    return error_hint(err, "try again, allow longer with --timeout, or start the program with: "
                           "hpcmd run -- PROGRAM");
}

pid_t safepoint_find(struct target *target, bool force, uint64_t deadline_ns,
                     struct thread_state *state, struct error *err)
{
    struct search search = {.candidates = {.pid = target->process.pid},
                            .force = force,
                            .deadline_ns = deadline_ns,
                            .patience_ns =
                                clock_now_ns() + min_u64(TRACER_PATIENCE_MS * NS_PER_MS,
                                                         clock_ns_until(deadline_ns) / 2)};
    bool ok = true;
    for (unsigned round = 0; ok && search.found == 0; round++) {
        struct process now;
        ok = process_find(target->process.pid, &now, err) && process_check_running(&now, err) &&
             target_check_same_program(target, err) &&
             (round % 32 != 31 || maps_read(&target->maps, target->folder, "maps", err));
        bool is_abandoned = target->is_abandoned != NULL && target->is_abandoned();
        if (ok && (is_abandoned || clock_now_ns() >= deadline_ns)) {
            ok = give_up(&search, err);
        }
        proc_list(&search.tids, "/proc/%d/task", target->process.pid);
        ok = ok && search_threads(target, &search, state, err);
        if (search.found == 0) {
            usleep(RETRY_US + (unsigned)(clock_now_ns() % RETRY_US));
        }
    }
    ARRAY_FREE(&search.tids);
    candidates_free(&search.candidates);
    buffer_free(&search.text);
    return search.found;
}

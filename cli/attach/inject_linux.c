#include "cli/attach/inject.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "cli/attach/libc.h"
#include "common/os/seccomp.h"
#include "common/os/system.h"
#include "common/os/tracee.h"
#include "common/version.h"

enum {
    STACK_BYTES = 256 * 1024,
    CALL_TIMEOUT_MS = 10000
};

struct injection {
    struct target *target;
    pid_t tid;
    struct thread_state *state;
    uint64_t frame; /* on the thread's own stack */
    bool diverted;
    bool lost; /* the thread is no longer stopped for us */
};

static bool write_frame(const struct injection *injection, uint64_t top, uint64_t *address,
                        struct error *err)
{
    struct buffer bytes = {0};
    *address = frame_build(injection->state, top, injection->target->signal_return, &bytes);
    bool ok = *address != 0 && target_write(injection->target, *address, bytes.data, bytes.size);
    buffer_free(&bytes);
    return ok || error_set(err, ERROR_UNREACHABLE,
                           "cannot write to process %d; it may have run another program",
                           injection->target->process.pid);
}

static bool report_lost_thread(struct injection *injection, enum stop_kind kind, struct error *err)
{
    injection->lost = true;
    if (kind != STOP_TIMEOUT) {
        return error_set(err, ERROR_UNREACHABLE,
                         "process %d ended or ran another program during the attach",
                         injection->target->process.pid);
    }
    error_set(err, ERROR_TIMEOUT, "process %d did not finish loading the agent in time",
              injection->target->process.pid);
    return error_hint(err, "another thread may be holding the loader's lock; the borrowed thread "
                           "goes on by itself once that is free");
}

/* Runs until system call `last` has returned, with `mark` as its first argument. */
static bool run_until(struct injection *injection, long last, uint64_t mark, long *result,
                      struct error *err)
{
    uint64_t deadline_ns = clock_after_ms(CALL_TIMEOUT_MS);
    bool is_inside = false;
    bool is_last = false;
    for (int signal = 0;;) {
        ptrace(PTRACE_SYSCALL, injection->tid, NULL, (long)signal);
        struct tracee_stop stop = tracee_wait(injection->tid, deadline_ns);
        struct cpu_registers registers;
        if (stop.kind == STOP_GONE || stop.kind == STOP_TIMEOUT ||
            !cpu_get(injection->tid, &registers)) {
            return report_lost_thread(injection, stop.kind, err);
        }
        signal = stop.signal;
        if (stop.kind != STOP_SYSCALL) {
            continue;
        }
        if (is_last) {
            *result = frame_result(&registers);
            return true;
        }
        uint64_t arguments[6];
        frame_read_arguments(&registers, arguments);
        is_inside = !is_inside;
        is_last = is_inside && cpu_syscall(&registers) == last && arguments[0] == mark;
    }
}

/* The thread is taken back at the end of the function's last system call, and so never reaches
 * the frame while we live. A sigreturn would make a sleep start over. */
static bool call(struct injection *injection, uint64_t frame, uint64_t function,
                 const uint64_t arguments[6], long last, uint64_t mark, long *result,
                 struct error *err)
{
    struct cpu_registers registers =
        frame_call(injection->state, frame, injection->target->signal_return, function, arguments);
    if (!cpu_set(injection->tid, &registers)) {
        return report_lost_thread(injection, STOP_GONE, err);
    }
    if (!injection->diverted) {
        /* Set the mask after the registers: if we die, only the frame undoes it. One signal stays
         * unblocked, because a setuid() in another thread waits for ours to take that signal, and
         * meanwhile holds a lock that pthread_create() needs. */
        uint64_t mask = ~(UINT64_C(1) << (libc_setxid_signal(injection->target) - 1));
        ptrace(PTRACE_SETSIGMASK, injection->tid, sizeof mask, &mask);
        injection->diverted = true;
    }
    return run_until(injection, last, mark, result, err);
}

static bool call_libc(struct injection *injection, enum libc_function function, long number,
                      const uint64_t arguments[6], long *result, struct error *err)
{
    if (!call(injection, injection->frame, injection->target->functions[function], arguments,
              number, arguments[0], result, err)) {
        return false;
    }
    if (*result >= 0) {
        return true;
    }
    errno = (int)-*result;
    error_errno(err, ERROR_FAILED, "process %d cannot map memory for loading the agent",
                injection->target->process.pid);
    return error_hint(err, "check its limit on address space, and any policy against executable "
                           "memory; or start it with: hpcmd run -- PROGRAM");
}

static struct stub_plan make_plan(const struct target *target, uint64_t library,
                                  size_t library_bytes, const struct attach_request *request)
{
    struct stub_plan plan = libc_make_plan(target);
    plan.library_bytes = (long)library_bytes;
    plan.request = *request;
    plan.may_use_memfd = (request->exact_deadly_calls & USE_MEMFD) == 0;
    memcpy(plan.file, target->agent_path, sizeof plan.file);
    memcpy(&plan.library, &library, sizeof plan.library);
    return plan;
}

static bool check_outcome(pid_t pid, struct stub_plan *plan, struct error *err)
{
    plan->request.message[sizeof plan->request.message - 1] = '\0';
    if (plan->step == STUB_LIBDL) {
        error_set(err, ERROR_UNSUPPORTED,
                  "process %d cannot load libdl, which the agent needs before glibc 2.34", pid);
        return error_hint(err, "put libdl.so.2 and libpthread.so.0 beside its C library");
    }
    if (plan->step == STUB_MEMFD || plan->step == STUB_WRITE) {
        errno = plan->cause;
        error_errno(err, ERROR_FAILED, "process %d cannot take the agent's file", pid);
        return plan->cause == EMFILE
                   ? error_hint(err, "raise its limit: prlimit --pid %d --nofile=NUMBER", pid)
                   : error_hint(err, "start the program with: hpcmd run -- PROGRAM");
    }
    return plan->step == STUB_DONE ||
           error_set(err, ERROR_FAILED, "process %d cannot %s the agent: %s", pid,
                     plan->step == STUB_START ? "start" : "load", plan->request.message);
}

/* The area holds the code, which also guards the stack above it, then the plan and the library. */
static bool run_stub(struct injection *injection, uint64_t area, uint64_t size,
                     const struct buffer *library, const struct attach_request *request,
                     struct error *err)
{
    const struct target *target = injection->target;
    uint64_t page = system_page_size();
    uint64_t plan_address = area + page + STACK_BYTES;
    struct stub_plan plan = make_plan(target, plan_address + sizeof plan, library->size, request);
    size_t code_bytes = 0;
    const void *code = stub_code(&code_bytes);
    long result = 0;
    uint64_t frame = 0;
    if (!call_libc(injection, LIBC_MPROTECT, SYS_mprotect,
                   (const uint64_t[6]){area + page, size - page, PROT_READ | PROT_WRITE}, &result,
                   err) ||
        !write_frame(injection, plan_address, &frame, err)) {
        return false;
    }
    if (code_bytes > page || !target_write(target, area, code, code_bytes) ||
        !target_write(target, plan_address, &plan, sizeof plan) ||
        !target_write(target, plan_address + sizeof plan, library->data, library->size)) {
        return error_errno(err, ERROR_FAILED, "cannot copy the agent into process %d",
                           target->process.pid);
    }
    if (!call(injection, frame, area, (const uint64_t[6]){plan_address}, SYS_getpid, STUB_MARK,
              &result, err)) {
        return false;
    }
    if (!target_read(target, plan_address, &plan, sizeof plan)) {
        return report_lost_thread(injection, STOP_GONE, err);
    }
    injection->target->is_unwilling = plan.step != STUB_DONE;
    return check_outcome(target->process.pid, &plan, err);
}

/* Takes the thread to where the registers that it had can be set; see frame_is_settable_in_call. */
static bool prepare_restoring(struct injection *injection)
{
    if (frame_is_settable_in_call) {
        return true;
    }
    ptrace(PTRACE_INTERRUPT, injection->tid, NULL, NULL);
    ptrace(PTRACE_CONT, injection->tid, NULL, NULL);
    enum stop_kind kind = tracee_wait(injection->tid, clock_after_ms(CALL_TIMEOUT_MS)).kind;
    if (kind != STOP_INTERRUPTED && kind != STOP_JOB_CONTROL) {
        return false;
    }
    /* Only at the end of a call can the kernel be left to choose between a restart and EINTR. */
    const struct cpu_registers *registers = &injection->state->registers;
    long result = 0;
    struct error ignored;
    return !frame_is_in_wait(registers) ||
           call(injection, injection->frame, injection->target->functions[LIBC_SYSCALL],
                (const uint64_t[6]){SYS_getpid, registers->first_argument}, SYS_getpid,
                registers->first_argument, &result, &ignored);
}

/* The registers are set last, so that until then the frame restores the thread if we die. On
 * detach, the kernel restarts the system call that they show as interrupted. */
static void restore(const struct injection *injection)
{
    struct thread_state *state = injection->state;
    if (frame_restore_vectors(injection->tid, state) &&
        ptrace(PTRACE_SETSIGMASK, injection->tid, sizeof state->signal_mask, &state->signal_mask) ==
            0) {
        cpu_set(injection->tid, &state->registers);
    }
}

/* musl's dlopen() leaves a pointer to its stack in a global. Were a block mapped there later, that
 * would keep it alive, so the area is asked for far from where the kernel puts new mappings. */
static uint64_t area_hint(const struct target *target, const struct thread_state *state)
{
    uint64_t far = align_down(cpu_sp(&state->registers) / 8 * 5, system_page_size());
    return target->family == FAMILY_MUSL ? far : 0;
}

bool inject_agent(struct target *target, pid_t tid, struct thread_state *state,
                  const struct buffer *library, const struct attach_request *request,
                  struct error *err)
{
    struct injection injection = {.target = target, .tid = tid, .state = state};
    uint64_t size =
        align_up(system_page_size() + STACK_BYTES + sizeof(struct stub_plan) + library->size,
                 system_page_size());
    long area = 0;
    /* The area is executable from the start, since a hardened service may not add PROT_EXEC
     * later. */
    bool mapped =
        write_frame(&injection, cpu_sp(&state->registers) - cpu_red_zone_bytes, &injection.frame,
                    err) &&
        call_libc(&injection, LIBC_MMAP, SYS_mmap,
                  (const uint64_t[6]){area_hint(target, state), size, PROT_READ | PROT_EXEC,
                                      MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX},
                  &area, err);
    bool ok = mapped && run_stub(&injection, (uint64_t)area, size, library, request, err);
    if (mapped && !injection.lost) {
        struct error ignored;
        call_libc(&injection, LIBC_MUNMAP, SYS_munmap, (const uint64_t[6]){(uint64_t)area, size},
                  &area, &ignored);
    }
    if (injection.diverted && !injection.lost && prepare_restoring(&injection)) {
        restore(&injection);
    }
    return ok;
}

static bool will_restart(long result)
{
    return result <= -KERNEL_ERESTARTSYS && result >= -KERNEL_ERESTART_RESTARTBLOCK;
}

enum stop_kind inject_system_call(const struct target *target, pid_t tid,
                                  struct injected_call *call)
{
    struct cpu_registers registers;
    if (!cpu_get(tid, &registers)) {
        return STOP_GONE;
    }
    frame_set_system_call(&registers, target->system_call, call->frame, call->number,
                          call->arguments);
    if (!cpu_set(tid, &registers)) {
        return STOP_GONE;
    }
    bool is_inside = false;
    for (int signal = 0;;) {
        ptrace(PTRACE_SYSCALL, tid, NULL, (long)signal);
        struct tracee_stop stop = tracee_wait(tid, call->deadline_ns);
        if (stop.kind == STOP_GONE || stop.kind == STOP_TIMEOUT) {
            return stop.kind;
        }
        /* Within a call, the only stop is the event of a clone. */
        signal = is_inside ? 0 : stop.signal;
        unsigned long started = 0;
        if (is_inside && stop.kind == STOP_SIGNAL &&
            ptrace(PTRACE_GETEVENTMSG, tid, NULL, &started) == 0) {
            call->started = (pid_t)started;
        }
        if (stop.kind != STOP_SYSCALL) {
            continue;
        }
        is_inside = !is_inside;
        if (!is_inside && !cpu_get(tid, &registers)) {
            return STOP_GONE;
        }
        call->result = frame_result(&registers);
        if (!is_inside && !will_restart(call->result)) {
            return STOP_SYSCALL;
        }
    }
}

bool inject_in_borrowed(struct target *target, pid_t tid, struct thread_state *state,
                        struct injected_call *call, struct error *err)
{
    struct injection injection = {.target = target, .tid = tid, .state = state};
    if (!write_frame(&injection, cpu_sp(&state->registers) - cpu_red_zone_bytes, &injection.frame,
                     err)) {
        return false;
    }
    /* The order matters. First point the thread at the frame, which alone undoes the mask if we
     * die. Then block all signals, and only then make the call: a new thread inherits the mask, and
     * has no stack for a handler. */
    struct cpu_registers registers =
        frame_call(state, injection.frame, target->signal_return,
                   target->system_call + frame_system_call_bytes, call->arguments);
    uint64_t mask = UINT64_MAX;
    call->frame = injection.frame;
    if (ptrace(PTRACE_SETOPTIONS, tid, NULL, (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE)) !=
            0 ||
        !cpu_set(tid, &registers) || ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) != 0 ||
        inject_system_call(target, tid, call) != STOP_SYSCALL) {
        return error_set(err, ERROR_UNREACHABLE,
                         "process %d ended, ran another program or was stuck as its snapshot began",
                         target->process.pid);
    }
    restore(&injection);
    return true;
}

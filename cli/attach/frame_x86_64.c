#include "cli/attach/frame.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/array.h"
#include "common/os/proc.h"
#include "common/text.h"

enum {
    SYSCALL_BYTES = 2,
    MOVE_TO_EAX = 0xb8,
    DIRECTION_FLAG = 0x400,
    SOFTWARE_BYTES_OFFSET = 464,
    FEATURES_OFFSET = 512,
    AMX_TILE_DATA = 1 << 18,
    /* UC_FP_XSTATE, UC_SIGCONTEXT_SS, UC_STRICT_RESTORE_SS */
    CONTEXT_FLAGS = 7,
    /* sigreturn passes over an invalid signal stack, so the thread keeps the one that it has. */
    INVALID_STACK_FLAGS = 0xff,
};

/* The kernel's __USER_CS and __USER_DS. */
#define USER_SEGMENTS (0x33 | (greg_t)0x2b << 48)

struct signal_frame {
    uint64_t return_address;
    ucontext_t context;
};

const unsigned frame_elf_machine = EM_X86_64;
const bool frame_is_settable_in_call = true;

const char *frame_find_signal_return(const char *code, size_t size)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const char pattern[] = {0x48, (char)0xc7, (char)0xc0, SYS_rt_sigreturn, 0, 0,
                                   0,    0x0f,       0x05};
    static const char shorter[] = {(char)MOVE_TO_EAX, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
    const char *found = memmem(code, size, pattern, sizeof pattern);
    return found != NULL ? found : memmem(code, size, shorter, sizeof shorter);
}

void frame_read_arguments(const struct cpu_registers *registers, uint64_t arguments[6])
{
    const struct user_regs_struct *general = &registers->general;
    memcpy(arguments,
           (const uint64_t[]){general->rdi, general->rsi, general->rdx, general->r10, general->r8,
                              general->r9},
           6 * sizeof *arguments);
}

long frame_result(const struct cpu_registers *registers)
{
    return (long)registers->general.rax;
}

static bool is_syscall(const uint8_t *code)
{
    return code[0] == 0x0f && code[1] == 0x05;
}

long frame_interrupted_call(const struct cpu_registers *registers,
                            const uint8_t code[2 * FRAME_CODE_BYTES])
{
    const uint8_t *pc = code + FRAME_CODE_BYTES;
    /* A call that is to be run again has its number back. */
    if (is_syscall(pc)) {
        return frame_result(registers);
    }
    if (!is_syscall(pc - SYSCALL_BYTES)) {
        return -1;
    }
    /* The result has replaced the number, but libc loads that just before the call. */
    uint32_t number = 0;
    const uint8_t *operand = pc - SYSCALL_BYTES - sizeof number;
    if (operand[-1] == MOVE_TO_EAX) {
        memcpy(&number, operand, sizeof number);
        return number;
    }
    /* Only a wait fails so, and pause() stands for any. */
    return frame_result(registers) == -EINTR ? SYS_pause : -1;
}

bool frame_read_interrupted(const uint64_t *words, size_t count, uint64_t signal_return,
                            struct cpu_registers *registers, uint64_t *signal_mask)
{
    size_t mask_word = offsetof(struct signal_frame, context.uc_sigmask) / sizeof *words;
    if (count <= mask_word || words[0] != signal_return) {
        return false;
    }
    struct signal_frame frame = {0};
    memcpy(&frame, words, mask_word * sizeof *words);
    cpu_from_context(registers, &frame.context);
    *signal_mask = words[mask_word];
    return true;
}

bool frame_has_shadow_stack(pid_t tid, const char *status)
{
    (void)tid;
    const char *features = proc_field(status, "x86_Thread_features");
    return features != NULL && text_starts_with(features, "shstk");
}

bool frame_save_vectors(pid_t tid, struct thread_state *state)
{
    state->vector_bytes = cpu_get_vectors(tid, state->vectors, sizeof state->vectors);
    return state->vector_bytes > 0;
}

static struct _fpx_sw_bytes own_description;

static void record_description(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
    memcpy(&own_description,
           (const char *)((ucontext_t *)context)->uc_mcontext.fpregs + SOFTWARE_BYTES_OFFSET,
           sizeof own_description);
}

/* sigreturn restores the vector registers only if the frame describes them as the kernel would.
 * It tells us by sending a signal to ourselves. */
static struct _fpx_sw_bytes describe_vectors(const struct thread_state *state)
{
    if (own_description.magic1 == 0) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGURG);
        sigaction(SIGURG,
                  &(struct sigaction){.sa_sigaction = record_description, .sa_flags = SA_SIGINFO},
                  NULL);
        sigprocmask(SIG_UNBLOCK, &set, NULL);
        raise(SIGURG);
    }
    struct _fpx_sw_bytes description = own_description;
    uint64_t in_use = 0;
    memcpy(&in_use, state->vectors + FEATURES_OFFSET, sizeof in_use);
    if ((in_use & AMX_TILE_DATA) != 0) {
        description.xstate_bv |= AMX_TILE_DATA;
        description.xstate_size = (uint32_t)state->vector_bytes;
        description.extended_size = description.xstate_size + FP_XSTATE_MAGIC2_SIZE;
    }
    return description;
}

uint64_t frame_build(const struct thread_state *state, uint64_t top, uint64_t signal_return,
                     struct buffer *bytes)
{
    uint64_t vectors = align_down(top - state->vector_bytes - FP_XSTATE_MAGIC2_SIZE, 64);
    uint64_t address = align_down(vectors - sizeof(struct signal_frame), 16) - 8;
    char *room = buffer_reserve(bytes, top - address);
    if (room == NULL) {
        return 0;
    }
    memset(room, 0, top - address);
    buffer_commit(bytes, top - address);

    /* After a sigreturn the kernel restarts nothing, so the frame steps back to the call. */
    struct cpu_registers registers = state->registers;
    if (frame_is_in_wait(&registers)) {
        registers.general.rax = registers.general.orig_rax;
        registers.general.rip -= SYSCALL_BYTES;
    }
    struct signal_frame frame = {
        signal_return, {.uc_flags = CONTEXT_FLAGS, .uc_stack.ss_flags = INVALID_STACK_FLAGS}};
    cpu_to_context(&registers, &frame.context);
    frame.context.uc_mcontext.gregs[REG_CSGSFS] =
        (greg_t)(registers.general.cs | registers.general.ss << 48);
    memcpy(&frame.context.uc_mcontext.fpregs, &vectors, sizeof vectors);
    memcpy(&frame.context.uc_sigmask, &state->signal_mask, sizeof state->signal_mask);
    memcpy(room, &frame, sizeof frame);

    room += vectors - address;
    struct _fpx_sw_bytes description = describe_vectors(state);
    memcpy(room, state->vectors, state->vector_bytes);
    memcpy(room + SOFTWARE_BYTES_OFFSET, &description, sizeof description);
    if (description.magic1 == FP_XSTATE_MAGIC1 && description.xstate_size <= state->vector_bytes) {
        memcpy(room + description.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2},
               FP_XSTATE_MAGIC2_SIZE);
    }
    return address;
}

struct cpu_registers frame_call(const struct thread_state *state, uint64_t frame,
                                uint64_t signal_return, uint64_t function,
                                const uint64_t arguments[6])
{
    (void)signal_return; /* the frame begins with it */
    struct cpu_registers registers = state->registers;
    struct user_regs_struct *general = &registers.general;
    cpu_set_position(&registers, function, frame);
    general->rdi = arguments[0];
    general->rsi = arguments[1];
    general->rdx = arguments[2];
    general->rcx = arguments[3];
    general->r8 = arguments[4];
    general->r9 = arguments[5];
    general->rax = 0;
    general->orig_rax = UINT64_MAX;
    general->eflags &= ~(uint64_t)DIRECTION_FLAG;
    return registers;
}

bool frame_restore_vectors(pid_t tid, struct thread_state *state)
{
    struct iovec area = {state->vectors, state->vector_bytes};
    return ptrace(PTRACE_SETREGSET, tid,
                  (long)(state->vector_bytes > FEATURES_OFFSET ? NT_X86_XSTATE : NT_PRFPREG),
                  &area) == 0;
}

const uint64_t frame_system_call_bytes = SYSCALL_BYTES;
/* The kernel's signal mask is one word, and ends its context. */
const uint64_t frame_bare_bytes =
    offsetof(struct signal_frame, context.uc_sigmask) + sizeof(uint64_t);

const char *frame_find_system_call(const char *code, size_t size)
{
    /* syscall; ret */
    static const char pattern[] = {0x0f, 0x05, (char)0xc3};
    return memmem(code, size, pattern, sizeof pattern);
}

void frame_set_system_call(struct cpu_registers *registers, uint64_t code, uint64_t frame,
                           long number, const uint64_t arguments[6])
{
    cpu_set_position(registers, code, frame);
    cpu_set_arguments(registers, arguments);
    registers->general.rax = (uint64_t)number;
    registers->general.orig_rax = UINT64_MAX;
}

void frame_append_bare(const struct cpu_registers *registers, uint64_t signal_return,
                       struct buffer *bytes)
{
    /* Without a pointer to vector registers, sigreturn resets them. */
    struct signal_frame frame = {signal_return, {.uc_stack.ss_flags = INVALID_STACK_FLAGS}};
    cpu_to_context(registers, &frame.context);
    frame.context.uc_mcontext.gregs[REG_CSGSFS] = USER_SEGMENTS;
    memset(&frame.context.uc_sigmask, 0xff, sizeof(uint64_t));
    buffer_append(bytes, &frame, frame_bare_bytes);
}

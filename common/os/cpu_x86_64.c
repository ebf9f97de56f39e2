#include "common/os/cpu.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/array.h"

const uint64_t cpu_red_zone_bytes = 128;
const uint32_t cpu_preserved_registers = 1 << 3 | 1 << 6 | 0xf << 12; /* rbx, rbp, r12 to r15 */
const uint32_t cpu_sp_register = 7;
const bool cpu_signal_return_is_flagged = false;

#define PAIR(index, name)                                                                          \
    {                                                                                              \
        index, offsetof(struct user_regs_struct, name)                                             \
    }

static const struct {
    int context_index;
    size_t offset;
} pairs[] = {
    PAIR(REG_R8, r8),   PAIR(REG_R9, r9),      PAIR(REG_R10, r10), PAIR(REG_R11, r11),
    PAIR(REG_R12, r12), PAIR(REG_R13, r13),    PAIR(REG_R14, r14), PAIR(REG_R15, r15),
    PAIR(REG_RDI, rdi), PAIR(REG_RSI, rsi),    PAIR(REG_RBP, rbp), PAIR(REG_RBX, rbx),
    PAIR(REG_RDX, rdx), PAIR(REG_RAX, rax),    PAIR(REG_RCX, rcx), PAIR(REG_RSP, rsp),
    PAIR(REG_RIP, rip), PAIR(REG_EFL, eflags),
};

bool cpu_get(pid_t tid, struct cpu_registers *registers)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, &registers->general) == 0;
}

bool cpu_set(pid_t tid, const struct cpu_registers *registers)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, &registers->general) == 0;
}

size_t cpu_get_vectors(pid_t tid, void *out, size_t capacity)
{
    struct iovec area = {out, capacity};
    if (ptrace(PTRACE_GETREGSET, tid, (void *)NT_X86_XSTATE, &area) != 0 &&
        ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRFPREG, &area) != 0) {
        return 0;
    }
    return area.iov_len;
}

uint64_t cpu_pc(const struct cpu_registers *registers)
{
    return registers->general.rip;
}

uint64_t cpu_sp(const struct cpu_registers *registers)
{
    return registers->general.rsp;
}

uint64_t cpu_thread_pointer(const struct cpu_registers *registers)
{
    return registers->general.fs_base;
}

long cpu_syscall(const struct cpu_registers *registers)
{
    return (long)registers->general.orig_rax;
}

bool cpu_hide_interruption(struct cpu_registers *registers)
{
    /* close() has released the descriptor even when it reports EINTR. */
    long call = cpu_syscall(registers);
    if (call < 0 || call == SYS_close || (long)registers->general.rax != -EINTR) {
        return false;
    }
    registers->general.rax = (uint64_t)-KERNEL_ERESTARTNOHAND;
    return true;
}

void cpu_to_context(const struct cpu_registers *registers, ucontext_t *context)
{
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        memcpy(&context->uc_mcontext.gregs[pairs[i].context_index],
               (const char *)&registers->general + pairs[i].offset, sizeof(greg_t));
    }
}

void cpu_from_context(struct cpu_registers *registers, const ucontext_t *context)
{
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        memcpy((char *)&registers->general + pairs[i].offset,
               &context->uc_mcontext.gregs[pairs[i].context_index], sizeof(greg_t));
    }
}

void cpu_set_position(struct cpu_registers *registers, uint64_t pc, uint64_t sp)
{
    registers->general.rip = pc;
    registers->general.rsp = sp;
}

void cpu_set_arguments(struct cpu_registers *registers, const uint64_t arguments[6])
{
    registers->general.rdi = arguments[0];
    registers->general.rsi = arguments[1];
    registers->general.rdx = arguments[2];
    registers->general.r10 = arguments[3];
    registers->general.r8 = arguments[4];
    registers->general.r9 = arguments[5];
}

/* A sanitizer's call between two of the assignments would overwrite a register. */
__attribute__((no_sanitize("address", "thread", "undefined"))) long
cpu_raw_syscall(long number, const long arguments[6])
{
    register long fourth __asm__("r10") = arguments[3];
    register long fifth __asm__("r8") = arguments[4];
    register long sixth __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

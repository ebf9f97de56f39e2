#include "common/os/cpu_aarch64.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/array.h"
#include "common/os/cpu.h"

#include <asm/ptrace.h>

const uint64_t cpu_red_zone_bytes = 0;
const uint32_t cpu_preserved_registers = 0x7ff << 19; /* x19 to x29 */
const uint32_t cpu_sp_register = 31;
const bool cpu_signal_return_is_flagged = true;

static size_t get_set(pid_t tid, long set, void *out, size_t capacity)
{
    struct iovec area = {out, capacity};
    return ptrace(PTRACE_GETREGSET, tid, set, &area) == 0 ? area.iov_len : 0;
}

bool cpu_get(pid_t tid, struct cpu_registers *registers)
{
    if (get_set(tid, NT_PRSTATUS, &registers->general, sizeof registers->general) == 0) {
        return false;
    }
    registers->call = (long)registers->general.regs[CALL_NUMBER_REGISTER];
    return true;
}

bool cpu_set(pid_t tid, const struct cpu_registers *registers)
{
    struct user_regs_struct general = registers->general;
    return ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS,
                  &(struct iovec){&general, sizeof general}) == 0;
}

/* The FP/SIMD registers; then, if the thread has live SVE registers, those as ptrace gives them. */
size_t cpu_get_vectors(pid_t tid, void *out, size_t capacity)
{
    size_t bytes =
        get_set(tid, NT_PRFPREG, out, min_u64(capacity, sizeof(struct user_fpsimd_struct)));
    struct user_sve_header header = {0};
    if (bytes == 0 || get_set(tid, NT_ARM_SVE, &header, sizeof header) == 0 ||
        (header.flags & SVE_PT_REGS_MASK) != SVE_PT_REGS_SVE) {
        return bytes;
    }
    return bytes + get_set(tid, NT_ARM_SVE, (char *)out + bytes,
                           align_down(min_u64(header.size, capacity - bytes), SVE_VQ_BYTES));
}

uint64_t cpu_pc(const struct cpu_registers *registers)
{
    return registers->general.pc;
}

uint64_t cpu_sp(const struct cpu_registers *registers)
{
    return registers->general.sp;
}

uint64_t cpu_thread_pointer(const struct cpu_registers *registers)
{
    return registers->thread_pointer;
}

long cpu_syscall(const struct cpu_registers *registers)
{
    return registers->call;
}

bool cpu_hide_interruption(struct cpu_registers *registers)
{
    if (registers->call < 0 || (long)registers->general.regs[0] != -EINTR) {
        return false;
    }
    registers->general.regs[0] = (uint64_t)-KERNEL_ERESTARTNOHAND;
    return true;
}

void cpu_to_context(const struct cpu_registers *registers, ucontext_t *context)
{
    memcpy(context->uc_mcontext.regs, registers->general.regs, sizeof registers->general.regs);
    context->uc_mcontext.sp = registers->general.sp;
    context->uc_mcontext.pc = registers->general.pc;
    context->uc_mcontext.pstate = registers->general.pstate;
}

void cpu_from_context(struct cpu_registers *registers, const ucontext_t *context)
{
    memcpy(registers->general.regs, context->uc_mcontext.regs, sizeof registers->general.regs);
    cpu_set_position(registers, context->uc_mcontext.pc, context->uc_mcontext.sp);
    registers->general.pstate = context->uc_mcontext.pstate;
}

void cpu_set_position(struct cpu_registers *registers, uint64_t pc, uint64_t sp)
{
    registers->general.pc = pc;
    registers->general.sp = sp;
}

void cpu_set_arguments(struct cpu_registers *registers, const uint64_t arguments[6])
{
    memcpy(registers->general.regs, arguments, 6 * sizeof *arguments);
}

/* A sanitizer's call between two of the assignments would overwrite a register. */
__attribute__((no_sanitize("address", "thread", "undefined"))) long
cpu_raw_syscall(long number, const long arguments[6])
{
    register long call __asm__("x8") = number;
    register long first __asm__("x0") = arguments[0];
    register long second __asm__("x1") = arguments[1];
    register long third __asm__("x2") = arguments[2];
    register long fourth __asm__("x3") = arguments[3];
    register long fifth __asm__("x4") = arguments[4];
    register long sixth __asm__("x5") = arguments[5];
    __asm__ volatile("svc #0"
                     : "+r"(first)
                     : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "memory");
    return first;
}

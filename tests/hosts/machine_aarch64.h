/* See machine.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define MACHINE_LIBRARIES "/usr/lib/aarch64-linux-gnu/"
#define MACHINE_REGISTERS "tests/hosts/registers_aarch64.h"
#define MACHINE_FIRST_GLIBC "GLIBC_2.17"

enum {
    MACHINE_EPOLL_CALL = SYS_epoll_pwait,
    MACHINE_ROUND_UPWARD = 1 << 22,
    MACHINE_TRAP_ALL = 0x9f00 /* most processors cannot, and ignore it */
};

#define MACHINE_ODD_FRAMES                                                                         \
    ".text\n"                                                                                      \
    "without_table: stp x29, x30, [sp, -16]!; mov x29, x1; bl malloc; ldp x29, x30, [sp], 16; "    \
    "ret\n"                                                                                        \
    "by_register: .cfi_startproc; stp x19, x30, [sp, -16]!; .cfi_def_cfa_offset 16\n"              \
    ".cfi_offset x19, -16; .cfi_offset x30, -8; mov x19, sp; .cfi_def_cfa_register x19\n"          \
    "bl malloc; ldp x19, x30, [sp], 16; .cfi_def_cfa sp, 0; ret; .cfi_endproc\n"

#define MACHINE_PRESERVED 0x3ff80000U
#define MACHINE_KNOWN_FRAMES                                                                       \
    ".text\n"                                                                                      \
    "call_with_registers: .cfi_startproc; sub sp, sp, 96; .cfi_def_cfa_offset 96\n"                \
    ".irp n,19,20,21,22,23,24,25,26,27,28,29,30\n"                                                 \
    "str x\\n, [sp, (\\n-19)*8]; .cfi_rel_offset x\\n, (\\n-19)*8; ldr x\\n, [x0, \\n*8]; .endr\n" \
    "mov x1, sp; str x1, [x0, 33*8]; ldr x1, [x0, 32*8]; blr x1\n"                                 \
    ".irp n,19,20,21,22,23,24,25,26,27,28,29,30; ldr x\\n, [sp, (\\n-19)*8]; .endr\n"              \
    "add sp, sp, 96; ret; .cfi_endproc\n"                                                          \
    "call_without_table: stp x29, x30, [sp, -80]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 80\n"  \
    "ret\n"

static inline void machine_clear_registers(void)
{
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                     "movi v\\n\\().2d, 0; .endr\n"
                     ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18; mov x\\n, 0; .endr"
                     :
                     :
                     : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11",
                       "x12", "x13", "x14", "x15", "x16", "x17", "x18", "memory");
}

/* In x7, which ptrace hides at a system call's stop; the sleep is one that a stop would end. */
__attribute__((always_inline)) static inline void
machine_hold_inverse(const volatile uintptr_t *word, volatile void *is_held)
{
    static const uint64_t no_signals = 0;
    __asm__ volatile("ldr x7, [%1]; mvn x7, x7; mov w0, 1; strb w0, [%0]\n"
                     "1: mov x0, %2; mov x1, 0; mov x2, 0; mov x3, 8; mov x8, %3; svc 0; b 1b"
                     :
                     : "r"(is_held), "r"(word), "r"(&no_signals), "i"(SYS_rt_sigtimedwait)
                     : "x0", "x1", "x2", "x3", "x7", "x8", "memory");
}

static inline long machine_raw_call(long number, void *first, void *second)
{
    long result = 0;
    __asm__ volatile("mov x8, %1; mov x0, %2; mov x1, %3; svc 0; mov %0, x0"
                     : "=r"(result)
                     : "r"(number), "r"(first), "r"(second)
                     : "x0", "x1", "x8", "memory");
    return result;
}

static inline const unsigned char *machine_pc(const ucontext_t *context)
{
    const unsigned char *pc = NULL;
    memcpy(&pc, &context->uc_mcontext.pc, sizeof pc);
    return pc;
}

static inline bool machine_is_behind_call(const unsigned char *pc)
{
    return memcmp(pc - 4, &(uint32_t){0xd4000001}, 4) == 0;
}

static inline unsigned machine_float_mode(void)
{
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (unsigned)mode;
}

static inline void machine_set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

/* For watchful.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct registers {
    uint64_t general[9];
    uint64_t red_zone;
    uint64_t vectors[16][4];
};

#define EACH_VECTOR(line) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" line "\n.endr\n"
#define EACH_GENERAL(line)                                                                         \
    ".set at,0\n.irp r,rbx,rbp,r8,r9,r10,r12,r13,r14,r15\n" line "\n.set at,at+8\n.endr\n"

uint64_t hold_with_flags(struct registers *values, long spins, char *byte);
/* clang-format off */
__asm__(".text\nhold_with_flags:\n"
        ".irp r,rbx,rbp,r12,r13,r14,r15,rdi\npush %\\r\n.endr\n"
        EACH_GENERAL("mov at(%rdi),%\\r")
        EACH_VECTOR("vmovdqu 80+32*\\n(%rdi),%ymm\\n")
        "mov 72(%rdi),%rax\nmov %rax,-128(%rsp)\nstd\n"
        "test %rsi,%rsi\njz 2f\n"
        "1: dec %rsi\njnz 1b\njmp 3f\n"
        "2: mov %rdx,%rsi\nmov $1,%edx\nxor %edi,%edi\nxor %eax,%eax\nsyscall\n"
        "cmp $1,%rax\nje 3f\nmov %al,(%rsi)\n"
        "3: mov (%rsp),%rdi\nmov -128(%rsp),%rax\nmov %rax,72(%rdi)\npushf\npop %rax\ncld\n"
        EACH_GENERAL("mov %\\r,at(%rdi)")
        EACH_VECTOR("vmovdqu %ymm\\n,80+32*\\n(%rdi)")
        ".irp r,rdi,r15,r14,r13,r12,rbp,rbx\npop %\\r\n.endr\nvzeroupper\nret\n");
/* clang-format on */

static inline bool hold_registers(struct registers *values, long spins, char *byte)
{
    enum {
        DIRECTION_FLAG = 0x400
    };
    return (hold_with_flags(values, spins, byte) & DIRECTION_FLAG) != 0;
}

static inline bool prepare_registers(void)
{
    return __builtin_cpu_supports("avx");
}

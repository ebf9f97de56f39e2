#include "agent/runtime/raw_clone.h"

#include <sys/syscall.h>

long raw_clone(int (*run)(void *), void *context, void *stack_top, int flags, _Atomic pid_t *tid)
{
    long result = SYS_clone;
    register _Atomic pid_t *cleared __asm__("r10") = tid;
    register void *thread_pointer __asm__("r8") = stack_top;
    register void *argument __asm__("r12") = context;
    __asm__ volatile(
        "syscall\n"
        "test %%rax, %%rax\n"
        "jnz 1f\n"
        "xor %%ebp, %%ebp\n"
        "mov %[argument], %%rdi\n"
        "call *%[run]\n"
        "mov %%eax, %%edi\n"
        "mov %[exit], %%eax\n"
        "syscall\n"
        "1:"
        : "+a"(result)
        : "D"((long)flags), "S"(stack_top), "d"(tid), "r"(cleared),
          "r"(thread_pointer), [run] "b"(run), [argument] "r"(argument), [exit] "i"(SYS_exit)
        : "rcx", "r11", "memory", "cc");
    return result;
}

/* The agent's own clone(), which only calls the kernel. Before 2.25, glibc's overwrites the thread
 * id in the caller's control block; from 1.2.5 on, musl's takes a lock that a held thread may have.
 */
#include <errno.h>
#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>

__attribute__((visibility("hidden"))) int clone(int (*run)(void *), void *stack, int flags,
                                                void *context, ...)
{
    long result = SYS_clone;
    register void *argument __asm__("r12") = context;
    __asm__ volatile("syscall\n"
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
                     : "D"((long)flags), "S"((uintptr_t)stack & ~(uintptr_t)15), [run] "b"(run),
                       [argument] "r"(argument), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "memory", "cc");
    if (result < 0) {
        errno = (int)-result;
    }
    return result < 0 ? -1 : (int)result;
}

/* The agent's own clone(); clone_x86_64.c says why. */
#include <errno.h>
#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>

__attribute__((visibility("hidden"))) int clone(int (*run)(void *), void *stack, int flags,
                                                void *context, ...)
{
    register long first __asm__("x0") = flags;
    register uintptr_t top __asm__("x1") = (uintptr_t)stack & ~(uintptr_t)15;
    register long number __asm__("x8") = SYS_clone;
    register int (*function)(void *) __asm__("x9") = run;
    register void *argument __asm__("x10") = context;
    __asm__ volatile("svc 0\n"
                     "cbnz x0, 1f\n"
                     "mov x29, 0\n"
                     "mov x0, x10\n"
                     "blr x9\n"
                     "mov x8, %[exit]\n"
                     "svc 0\n"
                     "1:"
                     : "+r"(first)
                     : "r"(top), "r"(number), "r"(function), "r"(argument), [exit] "i"(SYS_exit)
                     : "memory");
    long result = first;
    if (result < 0) {
        errno = (int)-result;
    }
    return result < 0 ? -1 : (int)result;
}

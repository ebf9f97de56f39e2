#include "agent/runtime/raw_clone.h"

#include <sys/syscall.h>

long raw_clone(int (*run)(void *), void *context, void *stack_top, int flags, _Atomic pid_t *tid)
{
    register long first __asm__("x0") = flags;
    register void *top __asm__("x1") = stack_top;
    register _Atomic pid_t *set __asm__("x2") = tid;
    register void *thread_pointer __asm__("x3") = stack_top;
    register _Atomic pid_t *cleared __asm__("x4") = tid;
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
                     : "r"(top), "r"(set), "r"(thread_pointer), "r"(cleared), "r"(number),
                       "r"(function), "r"(argument), [exit] "i"(SYS_exit)
                     : "memory");
    return first;
}

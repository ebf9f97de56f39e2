/* Runs a function on a stack of ours, since the host's may be a coroutine's with little room. */
#pragma once

/* Each architecture has a file that defines this. It first saves the callee-saved registers on the
 * caller's stack, where a snapshot looks for pointers. `top` is aligned to 16 bytes.
 *
 * Block all signals first: a handler, such as a garbage collector's, takes the stack pointer for a
 * place in its own thread's stack. */
void side_stack_call(void *context, void (*run)(void *context), void *top)
    __attribute__((visibility("hidden")));

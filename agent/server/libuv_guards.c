#include "agent/server/libuv_guards.h"

#include <setjmp.h>
#include <stddef.h>

/* On the stack: in our data, the registers that it saves would keep the host's blocks alive. */
static jmp_buf *escape;

bool libuv_attempt(void (*serve)(void))
{
    jmp_buf here;
    escape = &here;
    if (setjmp(here) != 0) {
        escape = NULL;
        return false;
    }
    serve();
    escape = NULL;
    return true;
}

_Noreturn void libuv_abort(void)
{
    longjmp(*escape, 1);
}

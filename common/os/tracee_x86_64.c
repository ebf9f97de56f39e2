#include <sys/syscall.h>

#include "common/os/tracee_calls.h"

bool tracee_is_own_wait(long number)
{
    return number == SYS_poll || number == SYS_select || number == SYS_epoll_wait ||
           number == SYS_pause;
}

/* The kernel decides on a restart only after the stop. */
bool tracee_read_interrupted(pid_t tid, const struct blocked_call *seen, bool will_borrow,
                             struct tracee_stop *stop, struct cpu_registers *registers)
{
    (void)seen, (void)will_borrow, (void)stop;
    return cpu_get(tid, registers);
}

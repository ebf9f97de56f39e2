#include "common/os/tracee.h"

/* The kernel decides on a restart only after the stop. */
bool tracee_read_interrupted(pid_t tid, const struct blocked_call *seen, bool will_borrow,
                             struct tracee_stop *stop, struct cpu_registers *registers)
{
    (void)seen, (void)will_borrow, (void)stop;
    return cpu_get(tid, registers);
}

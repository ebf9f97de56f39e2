#include "cli/attach/frame.h"

bool frame_is_in_wait(const struct cpu_registers *registers)
{
    long result = frame_result(registers);
    return cpu_syscall(registers) >= 0 && result <= -KERNEL_ERESTARTSYS &&
           result >= -KERNEL_ERESTART_RESTARTBLOCK;
}

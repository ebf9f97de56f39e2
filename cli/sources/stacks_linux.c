#include "common/heap/stacks.h"

/* Only the innermost frame. */
void stacks_unwind(const struct image *image, const struct host_thread *thread, struct stack *stack)
{
    (void)image;
    stack->complete = false;
    stack->depth = thread->position != POSITION_UNKNOWN ? 1 : 0;
    stack->frames[0] = (struct stack_frame){cpu_pc(&thread->registers), cpu_sp(&thread->registers)};
}

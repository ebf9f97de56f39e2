#include "cli/service/sharing.h"

#include "common/units.h"

void sharing_step_aside(void)
{
}

bool sharing_read(const struct process *process, struct sharing *sharing)
{
    (void)process;
    *sharing = (struct sharing){0};
    return false;
}

uint64_t sharing_count_copied(const struct process *child, const struct process *parent)
{
    (void)child;
    (void)parent;
    return FIGURE_UNKNOWN;
}

#include "cli/profile/layout.h"

/* An image is one mapping, which the module describes already, and the agent has its real name. */
void layout_complete_modules(json_t *result, const struct process *process)
{
    (void)result;
    (void)process;
}

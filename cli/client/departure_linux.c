#include "cli/client/departure.h"

bool departure_is_pending(const struct endpoint *endpoint)
{
    return endpoint->tid != 0 && proc_exists("/proc/%d/task/%d", endpoint->pid, endpoint->tid);
}

#include "cli/fleet/fleet.h"

#include <windows.h>

#include "cli/client/channel.h"
#include "cli/client/process_win32.h"
#include "common/os/system.h"

enum {
    MAX_CONNECTIONS = 4096
};

size_t fleet_capacity(void)
{
    return MAX_CONNECTIONS;
}

/* Windows has no call that waits for many pipes to become readable. */
void fleet_wait(const struct endpoint *const *endpoints, bool *ready, size_t count,
                uint64_t deadline_ns)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        ready[i] = channel_wait(endpoints[i]->fd, CHANNEL_IN, 0);
        any = any || ready[i];
    }
    if (!any && clock_now_ns() < deadline_ns) {
        Sleep(1);
    }
}

void fleet_append_name(const struct process *process, struct buffer *out)
{
    process_append_name(process, out);
}

/* There are no control groups, and a job has no name that another process could ask for. */
void fleet_append_group(const struct process *process, struct buffer *out)
{
    (void)process;
    (void)out;
}

bool fleet_read_limit(const struct process *process, struct memory_limit *limit)
{
    (void)process;
    (void)limit;
    return false;
}

#include "cli/client/endpoint.h"

#include "cli/client/channel.h"

bool endpoint_is_listening(const struct process *process)
{
    struct endpoint endpoint;
    struct error ignored;
    bool found = endpoint_find(process, NULL, &endpoint, &ignored) == ENDPOINT_FOUND;
    if (found) {
        channel_close(endpoint.fd);
    }
    return found;
}

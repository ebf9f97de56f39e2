#include "agent/commands/handler.h"
#include "agent/host/presence.h"

static bool run(const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    if (!presence_ask_to_leave(err)) {
        return false;
    }
    json_put_flag(result, "detached", true);
    return true;
}

const struct handler handler_detach = {.run = run};

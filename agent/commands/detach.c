#include "agent/dispatch/handler.h"
#include "agent/runtime/keepalive.h"

static bool run(const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    if (!keepalive_ask_to_leave(err)) {
        return false;
    }
    json_put_flag(result, "detached", true);
    return true;
}

const struct handler handler_detach = {.run = run};

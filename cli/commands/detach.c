#include <unistd.h>

#include "cli/client/departure.h"
#include "cli/commands/view.h"
#include "common/os/system.h"

enum {
    POLL_US = 500,
    PATIENCE_MS = 10000
};

/* Waits for the agent's thread to go, so that a script's next step finds the process as it was. */
static json_t *run(struct task *task, struct error *err)
{
    struct endpoint endpoint = task->session->client.endpoint;
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    session_disconnect(task->session);
    uint64_t deadline_ns = clock_after_ms(PATIENCE_MS);
    while (result != NULL && departure_is_pending(&endpoint)) {
        if (clock_now_ns() >= deadline_ns) {
            json_decref(result);
            error_set(err, ERROR_TIMEOUT,
                      "the agent agreed to leave, but its thread is still there after %d s",
                      PATIENCE_MS / 1000);
            error_hint(err, "it leaves by itself once the process runs again");
            return NULL;
        }
        usleep(POLL_US);
    }
    return result;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    buffer_printf(out, "%s\n",
                  json_get_flag(result, "detached") ? "The agent's thread has left"
                                                    : "No agent was listening");
}

const struct view view_detach = {.run = run, .render = render, .never_attaches = true};

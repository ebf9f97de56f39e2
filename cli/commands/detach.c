#include <unistd.h>

#include "cli/commands/view.h"

enum {
    POLL_US = 500,
    POLLS = 4000
};

/* So that what follows in a script finds the process as it was before. */
static json_t *run(struct task *task, struct error *err)
{
    struct endpoint endpoint = task->session->client.endpoint;
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    for (int i = 0; result != NULL && endpoint.tid != 0 && i < POLLS &&
                    process_has_thread(endpoint.pid, endpoint.tid);
         i++) {
        usleep(POLL_US);
    }
    session_disconnect(task->session);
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

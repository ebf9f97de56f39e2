#include "cli/task/task.h"

#include "cli/memory/guard.h"
#include "cli/render/console.h"
#include "cli/symbols/symbols.h"
#include "protocol/capture.h"

struct quota task_quota(const struct task *task)
{
    return quota_new(task->max_bytes, task->session->process.mapped_bytes);
}

json_t *task_call(struct task *task, const char *method, const json_t *params,
                  const struct sink *sink, struct error *err)
{
    struct receiver receiver = {sink, console_progress, task_quota(task).max_bytes};
    json_t *result = client_call(&task->session->client, method, params, &receiver, err);
    console_progress_end();
    return result;
}

/* The agent gives a snapshot up when the room falls to about this; see admission_check(). */
static uint64_t room_for_snapshot(const struct task *task)
{
    uint64_t rss_bytes = task->session->process.rss_bytes;
    return rss_bytes != FIGURE_UNKNOWN ? min_u64(rss_bytes / 8 + 4 * MIB, 128 * MIB) : 0;
}

/* An agent that names no capture version sends the first, and refuses the option. This returns NULL
 * when out of memory. */
static json_t *with_newest_version(const struct task *task, const json_t *params)
{
    json_t *copy = json_deep_copy(params);
    uint64_t offered = json_get_figure(task->session->hello, "capture_version");
    if (offered != FIGURE_UNKNOWN && json_object_get(params, "capture_version") == NULL) {
        json_put_figure(copy, "capture_version", min_u64(offered, CAPTURE_VERSION));
    }
    return copy;
}

json_t *task_capture(struct task *task, const char *method, const json_t *params,
                     struct heap_consumer consumer, struct error *err)
{
    struct symbols *symbols = symbols_new(task->session->process.pid);
    struct capture_reader *reader = capture_reader_new(consumer, symbols_namer(symbols));
    json_t *request = with_newest_version(task, params);
    json_t *result = NULL;
    if (symbols == NULL || request == NULL || reader == NULL) {
        error_no_memory(err);
    } else {
        struct sink sink = capture_reader_sink(reader);
        memory_set_aside(room_for_snapshot(task));
        result = task_call(task, method, request, &sink, err);
        memory_set_aside(0);
    }
    if (result != NULL && !capture_reader_finish(reader, err)) {
        json_decref(result);
        result = NULL;
    }
    json_decref(request);
    capture_reader_free(reader);
    symbols_free(symbols);
    return result;
}

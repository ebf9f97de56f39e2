#include "cli/commands/view.h"
#include "cli/symbols/frames.h"

static json_t *run(struct task *task, struct error *err)
{
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    if (result == NULL) {
        return NULL;
    }
    struct frames frames;
    bool ok = frames_open(&frames, task->session->process.pid, result, err);
    for (size_t i = 0; ok && i < json_array_size(json_object_get(result, "threads")); i++) {
        frames_resolve(&frames, json_array_get(json_object_get(result, "threads"), i));
    }
    frames_put_notes(&frames, result);
    frames_close(&frames);
    if (!ok) {
        json_decref(result);
    }
    return ok ? result : NULL;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    size_t i = 0;
    json_t *thread = NULL;
    json_array_foreach (json_object_get(result, "threads"), i, thread) {
        long long tid = json_integer_value(json_object_get(thread, "tid"));
        buffer_printf(out, "%s", i > 0 ? "\n" : "");
        if (json_object_get(thread, "state") != NULL) {
            buffer_printf(out, "\"%s\" tid %lld, %s\n", json_get_text(thread, "name"), tid,
                          json_get_text(thread, "state"));
        } else {
            buffer_printf(out, "tid %lld\n", tid);
        }
        size_t depth = 0;
        json_t *frame = NULL;
        json_array_foreach (json_object_get(thread, "frames"), depth, frame) {
            buffer_printf(out, "  #%-3zu", depth);
            frames_append(frame, out);
            buffer_printf(out, "\n");
        }
        buffer_printf(out, "%s",
                      json_get_flag(thread, "complete") ? "" : "  (the rest is unknown)\n");
    }
}

const struct view view_threads = {.run = run, .render = render};

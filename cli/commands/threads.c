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
        buffer_printf(
            out, "%s\"%s\" tid %lld, %s\n", i > 0 ? "\n" : "", json_get_text(thread, "name"),
            json_integer_value(json_object_get(thread, "tid")), json_get_text(thread, "state"));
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

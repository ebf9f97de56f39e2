#include "cli/timeline/timeline.h"

#include "cli/commands/view.h"

static void replace_by_count(json_t *result, const char *key, const char *count_key, size_t count)
{
    json_put_figure(result, count_key, count);
    json_object_del(result, key);
}

static json_t *run(struct task *task, struct error *err)
{
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    if (result == NULL) {
        return NULL;
    }
    /* In a container, the agent knows the process by another pid. */
    json_put_figure(result, "pid", (uint64_t)session_pid(task->session));
    timeline_put_growth(result);
    if (task->output == NULL) {
        json_object_del(result, "file");
        return result;
    }
    if (!timeline_write(result, task->output->path, output_sink(task->output), err)) {
        json_decref(result);
        return NULL;
    }
    replace_by_count(
        result, "samples", "sample_count",
        json_array_size(json_object_get(json_object_get(result, "samples"), "time_ms")));
    replace_by_count(result, "events", "event_count",
                     json_array_size(json_object_get(result, "events")));
    return result;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    if (json_object_get(result, "file") == NULL) {
        timeline_print(result, out);
        return;
    }
    buffer_printf(out, "Wrote %s (%s); samples: %s, events: %s\n", json_get_text(result, "file"),
                  label_bytes(result, "file_bytes").text, label_count(result, "sample_count").text,
                  label_count(result, "event_count").text);
}

const struct view view_timeline = {.run = run, .render = render, .check_file = timeline_check_name};

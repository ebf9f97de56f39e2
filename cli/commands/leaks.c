#include "cli/commands/view.h"
#include "cli/graph/answer.h"
#include "cli/leak_check/gate.h"
#include "cli/render/census.h"
#include "cli/render/origin.h"

/* Only a graph tells what the suppressed blocks hold. */
static json_t *find_unsuppressed(struct task *task, struct suppressions *suppressions,
                                 struct error *err)
{
    struct graph *graph = graph_new();
    if (graph == NULL) {
        error_no_memory(err);
        return NULL;
    }
    json_put_text(task->params, "format", "capture");
    json_t *result = task_capture(task, "heap_dump", task->params, graph_consumer(graph), err);
    if (result != NULL &&
        !(gate_suppress(graph, suppressions, task->session->process.pid, result, err) &&
          answer_put_types_and_leaks(graph, result, err))) {
        json_decref(result);
        result = NULL;
    }
    json_object_del(result, "types");
    json_object_del(result, "omitted_bytes");
    json_put_figure(result, "omitted_bytes", json_get_figure(result, "omitted_leaked_bytes"));
    json_object_del(result, "omitted_leaked_bytes");
    graph_free(graph);
    return result;
}

static json_t *run(struct task *task, struct error *err)
{
    struct suppressions suppressions;
    json_t *result = NULL;
    if (suppressions_read(&suppressions, task->values, err)) {
        result = suppressions.is_given ? find_unsuppressed(task, &suppressions, err)
                                       : task_call(task, task->command, task->params, NULL, err);
    }
    suppressions_free(&suppressions);
    census_demangle(result, "groups");
    census_keep_top(result, "groups", task->values);
    if (result != NULL && !origin_resolve(result, json_object_get(result, "groups"),
                                          task->session->process.pid, err)) {
        json_decref(result);
        return NULL;
    }
    task->check_status = gate_status(task->values, result);
    return result;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    census_render_leaks(result, census_rows(values), out);
    suppressions_render(result, out);
    census_render_unexamined(result, out);
}

const struct view view_leaks = {.run = run, .render = render};
